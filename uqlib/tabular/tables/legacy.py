"""The released names of the functions that read cells."""

import pandas as pd

from .conversion import TEXT, as_text, read_columns

__all__ = ["convert"]


def convert(
    body: pd.DataFrame, decimal: str | None, dayfirst: bool | None, separator: str | None
) -> pd.DataFrame:
    """Each column of a frame of cells, in its own type."""
    cells = body.astype(object).where(body.notna(), "").map(as_text).astype(TEXT)
    return read_columns(cells, separator, decimal, dayfirst).set_axis(body.index)
