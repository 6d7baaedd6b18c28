"""Distributions made from others, level by level."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from .base import LEVELS, Array, Predictive
from .quantiles import QuantileGrid


def on_levels(distribution: Predictive) -> QuantileGrid:
    """Any distribution of one target, as its quantiles at the default levels."""
    if not isinstance(distribution, QuantileGrid):
        values = distribution.quantile(LEVELS)
    elif np.array_equal(distribution.levels, LEVELS):
        return distribution
    else:
        values = distribution.at_score(ndtri(LEVELS))
    doubt = distribution.uncertainty.epistemic[:, None]
    return QuantileGrid(np.array(LEVELS), values, np.broadcast_to(doubt, values.shape))


class Transformed(QuantileGrid):
    """The distribution of f(y), for an increasing f: quantiles pass through it unchanged.

    An epistemic spread s about a quantile m becomes (f(m + s) − f(m − s))/2.
    """

    def __init__(self, base: Predictive, function: Callable[[Array], Array]):
        grid = on_levels(base)
        mu, sd = grid.mu, grid.mu_sd
        sd = (function(mu + sd) - function(mu - sd)) / 2 if sd.any() else sd
        super().__init__(grid.levels, function(mu), sd)


class Blend(QuantileGrid):
    """The weighted mean of the parts' quantiles. Their disagreement joins the epistemic spread."""

    def __init__(self, parts: Sequence[Predictive], weights: ArrayLike | None = None):
        grids = [on_levels(part) for part in parts]
        own = None if weights is None else np.asarray(weights)
        mean = np.average([grid.values for grid in grids], 0, own)
        squares = [(grid.values - mean) ** 2 + grid.mu_sd**2 for grid in grids]
        super().__init__(grids[0].levels, mean, np.sqrt(np.average(squares, 0, own)))
