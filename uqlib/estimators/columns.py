from ..tables.columns import MOST_CATEGORIES, Column, as_numbers, describe, encode  # noqa: F401
