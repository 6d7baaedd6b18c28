"""Conformal calibration of any predictive distribution.

A row's score is how far out in its own predicted distribution the target fell, as an absolute
normal score. For a Gaussian that is the error over the standard deviation. One score per row
serves every coverage, the intervals are nested, and a skewed band stays skewed.
"""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from .base import LEVELS, Array, Predictive, Uncertainty, by_row, check_levels, interval_levels
from .quantiles import QuantileGrid, integrated_pinball


def _exact(share: float) -> Fraction:
    return Fraction(float(share)).limit_denominator(10**6)


def conformal_rank(n: int, coverage: float) -> int:
    """⌈(n + 1) · coverage⌉ in exact arithmetic: the rank of the score that sets the margin.

    Parameters
    ----------
    n, coverage
        The number of scores, and the share of rows to hold.

    Examples
    --------
    >>> conformal_rank(9, 0.9)
    9
    """
    interval_levels(coverage)
    share = _exact(coverage) if 1e-5 < coverage < 1 - 1e-5 else Fraction(float(coverage))
    rank = math.ceil((n + 1) * share)
    if rank > n:
        raise ValueError(
            f"No finite interval can promise a coverage of {coverage} from {n} calibration rows: "
            f"it takes at least {math.ceil(share / (1 - share))}. Add rows, or lower the coverage."
        )
    return rank


def _as_grid(distribution: Predictive) -> QuantileGrid:
    """The distribution as a grid of quantiles, with one row for each row and target."""
    if isinstance(distribution, QuantileGrid):
        return distribution
    values = distribution.quantile(LEVELS).reshape(-1, len(LEVELS))
    return QuantileGrid(np.array(LEVELS), values, np.zeros_like(values))


def conformal_scores(distribution: Predictive, y: Array) -> Array:
    """The scores of held-out rows, sorted: (n,), or (n, targets)."""
    y = np.asarray(y, dtype=float)
    return np.sort(np.abs(_as_grid(distribution).score(y.ravel())).reshape(y.shape), axis=0)


@dataclass(frozen=True, eq=False)
class Calibrated(Predictive):
    """A distribution whose intervals and quantiles are set by held-out scores.

    The point prediction, the two spreads and the method's own parameters remain those of
    ``base``. ``interval`` refuses a coverage that the scores are too few to promise.
    ``quantile`` promises nothing, and continues past the largest score as a Gaussian would.
    """

    base: Predictive
    scores: Array  #: from :func:`conformal_scores`

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name in ("base", "log_prob"):
            raise AttributeError(f"A calibrated distribution has no {name}.")
        return getattr(self.base, name)

    @cached_property
    def _grid(self) -> QuantileGrid:
        return _as_grid(self.base)

    @property
    def _like(self) -> Array:
        return self._grid.mu[:, 0].reshape(-1, *self.scores.shape[1:])

    def _at(self, score: Array) -> Array:
        """The curves at ``score``, which is (k,) or, for several targets, (k, targets)."""
        if score.ndim == 1:
            return self._grid.at_score(score)
        targets = score.shape[1]
        return np.stack([self._grid.at_score(score[:, t])[t::targets] for t in range(targets)], 1)

    @property
    def prediction(self) -> Array:
        return self.base.prediction

    @property
    def uncertainty(self) -> Uncertainty:
        return self.base.uncertainty

    def interval(self, coverage: float = 0.9) -> Array:
        margin = self.scores[conformal_rank(len(self.scores), coverage) - 1]
        return self._at(np.array([-margin, margin]))

    def quantile(self, levels: ArrayLike) -> Array:
        levels, n = check_levels(levels), len(self.scores)
        rank = np.array([math.ceil((n + 1) * abs(2 * _exact(q) - 1)) for q in levels])
        beyond = np.abs(ndtri(levels)) / ndtri(1 - 0.5 / (n + 1))
        stretch = np.sign(levels - 0.5) * np.where(rank > n, beyond, rank > 0)
        return self._at((self.scores[np.clip(rank, 1, n) - 1].T * stretch).T)

    def _mean(self) -> Array:
        return vars(self.base).get("mean", super()._mean())  # a Gaussian's stays where it is

    def cdf(self, y: Array) -> Array:
        y = by_row(y, self._like)
        z, scores = self._grid.score(y.ravel()).reshape(len(y), -1), self.scores
        columns = zip(scores.reshape(len(scores), -1).T, np.abs(z).T)
        inside = np.stack([np.searchsorted(*pair) for pair in columns], 1) / (len(scores) + 1)
        return (0.5 + np.sign(z) * inside / 2).reshape(y.shape)

    def crps(self, y: Array) -> Array:
        y = by_row(y, self._like)
        flat = integrated_pinball(y.ravel(), lambda q: self._anywhere(q).reshape(y.size, -1))
        return flat.reshape(y.shape)

    def rescaled(self, shift: Any, scale: Any) -> "Calibrated":
        return Calibrated(self.base.rescaled(shift, scale), self.scores)


@dataclass(eq=False)
class Conformal:
    """A calibrator that moves both sides alike, by absolute scores. See also :class:`EachSide`."""

    scores: Array  #: from :func:`conformal_scores`

    @classmethod
    def fit(cls, distribution: Predictive, y: Array) -> "Conformal":
        return cls(conformal_scores(distribution, y))

    def apply(self, distribution: Predictive) -> Calibrated:
        return Calibrated(distribution, self.scores)
