"""Conformal calibration of each side by itself, from signed scores."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri

from .base import Array, Predictive, by_row, check_levels
from .conformal import Calibrated, _as_grid, _exact, conformal_rank


def signed_scores(distribution: Predictive, y: Array) -> Array:
    """Where each target fell in its own distribution, as a normal score, in the rows' order."""
    y = np.asarray(y, dtype=float)
    return _as_grid(distribution).score(y.ravel()).reshape(y.shape)


def _extended(at: Array, known: Array, values: Array) -> Array:
    """Straight lines through sorted points, and beyond each end along the chord from the middle."""
    middle = [(own[len(own) // 2] + own[~(len(own) // 2)]) / 2 for own in (known, values)]
    slopes = [abs(values[e] - middle[1]) / (abs(known[e] - middle[0]) or 1e-12) for e in (0, -1)]
    beyond = slopes[0] * np.minimum(at - known[0], 0) + slopes[1] * np.maximum(at - known[-1], 0)
    return np.interp(at, known, values) + beyond


@dataclass(frozen=True, eq=False)
class TwoSided(Calibrated):
    """A calibrated distribution in which each quantile holds its own level.

    n sorted scores cut the line into n + 1 gaps, and a new score is equally likely to fall in each.
    An interval takes the middle ⌈(n + 1) · coverage⌉ gaps. If that is all but one, it is as far
    out on both sides as the furthest score.
    """

    centred: bool = False  #: whether the point prediction follows the calibrated median

    @property
    def prediction(self) -> Array:
        return self.quantile(0.5)[..., 0] if self.centred else self.base.prediction

    @property
    def _ranks(self) -> Array:
        """The normal score that each held-out score stands for."""
        return ndtri(np.arange(1, len(self.scores) + 1) / (len(self.scores) + 1))

    def _scores_at(self, levels: Array) -> Array:
        ranks, columns = self._ranks, self.scores.reshape(len(self.scores), -1).T
        found = np.stack([_extended(ndtri(levels), ranks, own) for own in columns], 1)
        return found.reshape(len(levels), *self.scores.shape[1:])

    def interval(self, coverage: float = 0.9) -> Array:
        gaps = conformal_rank(n := len(self.scores), coverage)
        if lower := (n + 1 - gaps) // 2:
            return self._at(self.scores[[lower - 1, lower + gaps - 1]])
        margin = np.abs(self.scores).max(0)
        return self._at(np.array([-margin, margin]))

    def quantile(self, levels: ArrayLike) -> Array:
        levels, n = check_levels(levels), len(self.scores)
        gaps = np.array([math.ceil((n + 1) * abs(2 * _exact(q) - 1)) for q in levels])
        rank = (n + 1 - gaps) // 2 + gaps * (levels > 0.5)  # the ends of the central intervals
        within = (gaps > 0) & (rank >= 1) & (rank <= n)
        outer = np.where(
            levels < 0.5, np.minimum(levels, 1 / (n + 1)), np.maximum(levels, n / (n + 1))
        )
        return self._anywhere(np.where(within, rank / (n + 1), np.where(gaps > 0, outer, 0.5)))

    def _anywhere(self, levels: Array) -> Array:
        return self._at(self._scores_at(levels))

    def _mean(self) -> Array:
        return Predictive._mean(self)

    def cdf(self, y: Array) -> Array:
        y = by_row(y, self._like)
        found = self._grid.score(y.ravel()).reshape(len(y), -1)
        pairs = zip(found.T, self.scores.reshape(len(self.scores), -1).T)
        return ndtr(np.stack([_extended(*own, self._ranks) for own in pairs], 1)).reshape(y.shape)

    def rescaled(self, shift: Any, scale: Any) -> "TwoSided":
        return replace(self, base=self.base.rescaled(shift, scale))


@dataclass(eq=False)
class EachSide:
    """The calibrator of :class:`TwoSided` distributions.

    Parameters
    ----------
    weight
        How much each row counts. Unequal rows become as many equal ones as they are worth (Kish).
    """

    scores: Array  #: signed, and sorted

    @classmethod
    def fit(cls, distribution: Predictive, y: Array, weight: Array | None = None) -> "EachSide":
        scores = signed_scores(distribution, y)
        if weight is None:
            return cls(np.sort(scores, axis=0))
        count = int(weight.sum() ** 2 / (weight**2).sum())
        levels, order = (np.arange(count) + 0.5) / count, scores.argsort(0)
        ends = weight[order].cumsum(0).reshape(len(y), -1).T / weight.sum()
        places = np.stack([np.searchsorted(own, levels) for own in ends], 1)
        places = places.reshape(count, *scores.shape[1:])
        return cls(np.take_along_axis(np.sort(scores, axis=0), places, 0))

    def apply(self, distribution: Predictive) -> TwoSided:
        return TwoSided(distribution, self.scores)
