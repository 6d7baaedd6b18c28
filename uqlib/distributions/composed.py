"""Distributions made from others, level by level.

Parameters
----------
function
    The increasing f.
parts, weights
    Distributions of the same rows, and how much each counts; by default, equally.
"""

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
        both = (np.stack([getattr(grid, name) for grid in grids]) for name in ("values", "mu_sd"))
        super().__init__(grids[0].levels, *blended(*both, weights))  # type: ignore[call-arg]


def blended(values: Array, sd: Array, weights: ArrayLike | None) -> tuple[Array, Array]:
    """The mean of several parts' quantiles, along the first axis, and its epistemic spread."""
    mean = np.average(values, 0, own := None if weights is None else np.asarray(weights))
    return mean, np.sqrt(np.average((values - mean) ** 2 + sd**2, 0, own))
