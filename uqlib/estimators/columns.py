from ..tables.columns import MOST_CATEGORIES, Column, describe, encode  # noqa: F401
from ..tables.values import as_numbers  # noqa: F401
