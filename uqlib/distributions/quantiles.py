"""Distributions known only at a grid of levels."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri

from .base import LEVELS, Array, Predictive, Uncertainty, broadcast_targets, check_levels


@dataclass(frozen=True, eq=False)
class QuantileGrid(Predictive):
    """Predicted quantiles, sorted so that they cannot cross.

    ``quantile`` and ``interval`` answer only at the trained levels. ``cdf`` and ``crps`` need a
    whole curve, so they join the quantiles by straight lines in the normal score z = Φ⁻¹(level),
    which is exact for a Gaussian. The aleatoric spread is the outer width over the standard
    normal's, and the epistemic spread is the root mean square of the levels' own.

    >>> grid = QuantileGrid(np.array([0.05, 0.95]), np.array([[3.29, -3.29]]), np.zeros((1, 2)))
    >>> grid.interval(0.9), grid.uncertainty.aleatoric.round(2)
    (array([[-3.29,  3.29]]), array([2.]))
    """

    levels: Array  #: (levels,)
    mu: Array  #: (n, levels), as the network gave them: unsorted
    mu_sd: Array  #: (n, levels), the epistemic standard deviation of each

    @cached_property
    def values(self) -> Array:
        """``mu``, sorted along each row."""
        return np.sort(self.mu)

    @property
    def prediction(self) -> Array:
        return self.quantile(0.5)[:, 0]

    @property
    def uncertainty(self) -> Uncertainty:
        z, values = self._knots()
        aleatoric = (values[:, -1] - values[:, 0]) / (z[-1] - z[0])
        return Uncertainty(aleatoric, np.sqrt((self.mu_sd**2).mean(-1)))

    def quantile(self, levels: ArrayLike) -> Array:
        levels = check_levels(levels, increasing=False)
        distance = np.abs(levels[:, None] - self.levels)
        missing = levels[distance.min(1) > 1e-7]
        if missing.size:
            raise ValueError(
                f"This model was trained at the levels {self.levels.round(7).tolist()}, and "
                f"{missing.round(7).tolist()} is not among them. Fit it with quantiles= that "
                "include it: 0.5 for predict, (1 ± coverage)/2 for an interval. After "
                "calibrate, any coverage is served."
            )
        return self.values[:, distance.argmin(1)]

    def _knots(self) -> tuple[Array, Array]:
        if len(self.levels) < 2:
            raise ValueError(
                f"A spread needs at least two levels, and this model has {self.levels.tolist()}. "
                "Fit it with quantiles=(0.05, 0.5, 0.95), for example."
            )
        return ndtri(self.levels), self.values

    @cached_property
    def _curve(self) -> tuple[Array, Array]:
        """The knots, with one more at each end that sets the slope of the tail."""
        z, values = self._knots()
        # A tail follows the chord from the middle, which is steadier than the last segment.
        up, down = len(z) // 2, (len(z) - 1) // 2
        first = values[:, :1] - (values[:, [up]] - values[:, :1]) / (z[up] - z[0])
        last = values[:, -1:] + (values[:, -1:] - values[:, [down]]) / (z[-1] - z[down])
        z, values = np.r_[z[0] - 1, z, z[-1] + 1], np.hstack([first, values, last])
        # The least tilt that keeps tied quantiles apart, so that the curve has an inverse.
        tilt = 4 * np.spacing(np.abs(values).max(1, keepdims=True) + 1e-100)
        return z, values + tilt * np.arange(len(z))

    def at_score(self, score: Array) -> Array:
        """The curve's values at some normal scores: (n, k).

        Parameters
        ----------
        score
            Standard normal quantiles, such as 1.645 for the level 0.95: (k,), or (n, k) for each
            row's own.
        """
        z, values = self._curve
        left = np.clip(np.searchsorted(z, score) - 1, 0, len(z) - 2)
        share = (score - z[left]) / (z[left + 1] - z[left])
        rows: Any = np.arange(len(values))[:, None] if left.ndim == 2 else slice(None)
        low, high = values[rows, left], values[rows, left + 1]
        return low + share * (high - low)

    @broadcast_targets
    def score(self, y: Array) -> Array:
        """The normal score at which each row's curve reaches its ``y``: (n,)."""
        z, values = self._curve
        left = np.clip((values < y[:, None]).sum(1) - 1, 0, len(z) - 2)
        low, high = (values[np.arange(len(y)), column] for column in (left, left + 1))
        return z[left] + (y - low) / (high - low) * (z[left + 1] - z[left])

    def cdf(self, y: Array) -> Array:
        return ndtr(self.score(y))

    @property
    def _shape(self) -> tuple[int, ...]:
        return self.mu.shape[:1]

    def rescaled(self, shift: Any, scale: Any) -> "QuantileGrid":
        return QuantileGrid(self.levels, shift + scale * self.mu, scale * self.mu_sd)


def as_grid(distribution: Predictive) -> QuantileGrid:
    """The distribution as a grid of quantiles, with one row for each row and target."""
    if isinstance(distribution, QuantileGrid):
        return distribution
    values = distribution.quantile(LEVELS).reshape(-1, len(LEVELS))
    return QuantileGrid(np.array(LEVELS), values, np.zeros_like(values))


@dataclass(frozen=True, eq=False)
class LaplaceQuantiles(QuantileGrid):
    """Quantiles that each carry the scale σ of an asymmetric Laplace (Eq. 3)."""

    sigma: Array  #: (n, levels)

    def rescaled(self, shift: Any, scale: Any) -> "LaplaceQuantiles":
        mu = shift + scale * self.mu
        return LaplaceQuantiles(self.levels, mu, scale * self.mu_sd, scale * self.sigma)


class EvidentialQuantiles(LaplaceQuantiles):
    """A normal-inverse-gamma prior at each level. Parameters are (n, levels).

    By Eq. 10 and 11, ``mu`` is γ, ``sigma`` is β/(α − 1), and ``mu_sd`` is √(β/(ν(α − 1))).
    Multiplying the target by s multiplies β by s and divides ν by it.
    """

    def __init__(self, levels: Array, gamma: Array, nu: Array, alpha: Array, beta: Array):
        sigma = beta / (alpha - 1)
        super().__init__(levels, gamma, np.sqrt(sigma / nu), sigma)
        self.gamma, self.nu, self.alpha, self.beta = gamma, nu, alpha, beta

    def rescaled(self, shift: Any, scale: Any) -> "EvidentialQuantiles":
        gamma, nu, beta = shift + scale * self.gamma, self.nu / scale, scale * self.beta
        return EvidentialQuantiles(self.levels, gamma, nu, self.alpha, beta)
