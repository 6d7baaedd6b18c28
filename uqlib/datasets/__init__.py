"""The papers' data: public tables, synthetic problems with known quantiles, and their splits."""

from .files import MissingDataError, fetch
from .reading import read_table
from .splits import Split, authors_split, random_split, standard_splits
from .synthetic import NOISES, Cubic
from .tables import UCI, Table, load, windows

__all__ = [
    "NOISES",
    "UCI",
    "Cubic",
    "MissingDataError",
    "Split",
    "Table",
    "authors_split",
    "fetch",
    "load",
    "random_split",
    "read_table",
    "standard_splits",
    "windows",
]
