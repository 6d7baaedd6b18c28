"""Methods against one another, over the same seeds or splits.

Parameters
----------
first
    One result for each run.
second
    The results to subtract, in the same order.
runs
    A row for each ``method`` and ``seed``.
metric
    The column to compare.
method
    The method to set against each other one.
words
    A result of :func:`contrast`.
names
    The name to show for each method.
columns
    Maps each column to its title.
by
    The columns that tell the table's rows apart.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

from .claims import half_width
from .verdicts import HIGHER_IS_BETTER


def paired_difference(first: ArrayLike, second: ArrayLike) -> tuple[float, float]:
    """The mean of first − second over paired runs, and the half-width of its 95% t-interval."""
    first, second = np.asarray(first, float), np.asarray(second, float)
    if first.shape != second.shape or first.size < 2:
        raise ValueError("A paired difference needs two or more runs, in the same order for both.")
    gap = first - second
    return float(gap.mean()), half_width(stats.sem(gap), gap.size - 1)


def contrast(runs: pd.DataFrame, metric: str, method: str) -> pd.Series:
    """Whether ``method`` is ``"better"`` or ``"worse"`` than each other one, or ``"unclear"``.

    It is clear when the 95% interval of the difference, paired by seed, leaves out zero. Lower is
    better, except for R² and correlation.

    >>> runs = pd.DataFrame({"method": [*"aabb"], "seed": [0, 1] * 2, "rmse": [1, 5, 2, 6.01]})
    >>> contrast(runs, "rmse", "a").to_dict()
    {'b': 'better'}
    """
    by_seed = runs.pivot(index="seed", columns="method", values=metric)
    words = {}
    for other in runs["method"].unique():
        if other != method:
            paired = by_seed[[method, other]].dropna()
            gap, margin = paired_difference(paired[method], paired[other])
            direction = "better" if (gap > 0) == (metric in HIGHER_IS_BETTER) else "worse"
            words[other] = "unclear" if abs(gap) <= margin else direction
    return pd.Series(words)


def in_words(words: pd.Series, names: Mapping[str, str] | None = None) -> str:
    """A :func:`contrast` as a phrase.

    >>> in_words(pd.Series({"b": "better", "c": "unclear", "d": "better"}))
    'better than b and d; not clearly different from c'
    """
    openings = {
        "better": "better than",
        "worse": "worse than",
        "unclear": "not clearly different from",
    }
    phrases = []
    for word, opening in openings.items():
        if methods := [(names or {}).get(key, key) for key in words.index[words == word]]:
            *others, last = methods
            listed = f"{', '.join(others)} and {last}" if others else last
            phrases.append(f"{opening} {listed}")
    return "; ".join(phrases)


def spreads(
    runs: pd.DataFrame, columns: Mapping[str, str], by: str | list[str] = "method"
) -> pd.DataFrame:
    """Each column's mean ± one standard deviation over the runs, under its title."""

    def cell(values: pd.Series) -> str:
        spread = values.std()
        if not spread > 0:
            return "" if values.isna().all() else f"{values.mean():.3g}"
        # Two significant digits of the deviation, and at most four decimals.
        digits = int(np.clip(1 - np.floor(np.log10(spread)), 0, 4))
        return f"{values.mean():.{digits}f} ± {spread:.{digits}f}"

    table = runs.groupby(by, sort=False)[list(columns)].agg(cell).rename(columns=columns)
    return table.rename_axis([None] * table.index.nlevels)
