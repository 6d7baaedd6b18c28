"""A row's *score* is where its target fell in its predicted distribution, as a normal quantile.

For a Gaussian that is the error over the standard deviation. One score per row serves every
coverage, the intervals are nested, and a skewed band stays skewed.
"""

import math
from fractions import Fraction

import numpy as np
from scipy.special import ndtri

from .base import Array, Predictive, interval_levels
from .quantiles import as_grid


def signed_scores(distribution: Predictive, y: Array) -> Array:
    """Each row's score, in the order of the rows: (n,), or (n, targets).

    A score is negative if the target fell below the predicted median.
    """
    y = np.ma.filled(np.ma.asarray(y, float), np.nan)
    if missing := np.sum(~np.isfinite(y)):
        raise ValueError(f"y has {missing} missing or infinite value(s). Drop those rows first.")
    if y.shape not in (shape := distribution._shape, (*shape, 1)):
        raise ValueError(
            f"y has shape {y.shape}. Give a target for each row, in the shape {shape}."
        )
    return as_grid(distribution).score(y.ravel()).reshape(shape)


def conformal_scores(distribution: Predictive, y: Array) -> Array:
    """The absolute scores of held-out rows, sorted: (n,), or (n, targets)."""
    return np.sort(np.abs(signed_scores(distribution, y)), axis=0)


def _exact(share: float) -> Fraction:
    """The fraction that a float stands for, so that 0.1 · 30 does not round up to 4."""
    is_ordinary = 1e-5 < share < 1 - 1e-5
    return Fraction(float(share)).limit_denominator(10**6) if is_ordinary else Fraction(share)


def conformal_rank(n: int, coverage: float) -> int:
    """Which of n sorted scores sets the interval's width: number ⌈(n + 1) · coverage⌉, from 1.

    The arithmetic is exact. It is an error if n is too small for the coverage.

    Parameters
    ----------
    n
        The number of scores.
    coverage
        The share of rows to cover.

    Examples
    --------
    >>> conformal_rank(9, 0.9)
    9
    """
    interval_levels(coverage)
    share = _exact(coverage)
    rank = math.ceil((n + 1) * share)
    if rank > n:
        raise ValueError(
            f"No finite interval can promise a coverage of {coverage} from {n} calibration rows: "
            f"it takes at least {math.ceil(share / (1 - share))}. Add rows, or lower the coverage."
        )
    return rank


def central_ranks(n: int, levels: Array) -> Array:
    """The conformal rank of the central interval that ends at each level. It may be n + 1."""
    return np.array([math.ceil((n + 1) * abs(2 * _exact(level) - 1)) for level in levels])


def expected_scores(n: int) -> Array:
    """The normal quantiles that n sorted scores stand for."""
    return ndtri(np.arange(1, n + 1) / (n + 1))


def interpolate(at: Array, known: Array, values: Array) -> Array:
    """Straight lines through sorted points, extrapolated linearly beyond both ends.

    A tail takes the slope from the middle point to the end, which is steadier than the last one.
    """
    middle = [len(known) // 2, (len(known) - 1) // 2]
    runs = np.abs(known[[0, -1]] - known[middle].mean())
    rises = np.abs(values[[0, -1]] - values[middle].mean())
    low_slope, high_slope = rises / np.where(runs, runs, 1e-12)
    beyond = low_slope * np.minimum(at - known[0], 0) + high_slope * np.maximum(at - known[-1], 0)
    return np.interp(at, known, values) + beyond
