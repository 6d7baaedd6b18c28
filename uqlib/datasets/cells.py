from ..tables.cells import MISSING, convert, is_missing, is_value, name, tidy  # noqa: F401
