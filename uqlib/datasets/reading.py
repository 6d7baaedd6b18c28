from ..tables.reading import read_table  # noqa: F401
