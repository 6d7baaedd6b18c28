"""Target transforms. Each is fitted to training targets, applied to them, and undone on answers.

>>> Linear.fit(np.array([1.0, 3.0])).apply(np.array([4.0])).tolist()
[2.0]
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from uqlib.distributions import Predictive, Transformed
from uqlib.distributions.base import Array

__all__ = ["Linear", "Asinh"]


@dataclass
class Linear:
    """Standardises each target. A constant one gets a scale too small to show."""

    shift: Any  #: each target's mean
    scale: Any  #: its standard deviation

    @classmethod
    def fit(cls, y: Array) -> "Linear":
        spread, centre = y.std(0), y.mean(0)
        constant = spread <= 1e-14 * np.abs(centre)
        scale = np.where(constant, 1e-9 * np.where(centre == 0, 1, np.abs(centre)), spread)
        return cls(centre.tolist(), scale.tolist())

    def apply(self, y: Array) -> Array:
        return ((y - self.shift) / self.scale).astype(np.float32)

    def undo(self, distribution: Predictive) -> Predictive:
        return distribution.rescaled(np.array(self.shift), np.array(self.scale))


@dataclass
class Asinh:
    """An asinh about the median, which tames long tails, scaled to unit spread.

    Beyond ``low`` and ``high``, the range of the training targets, its inverse goes on straight.
    """

    centre: float  #: the median
    scale: float  #: the distance from it at which the asinh starts to bend
    spread: float  #: the standard deviation after the asinh
    low: float  #: the least training target, after the asinh
    high: float  #: the greatest, likewise

    @classmethod
    def fit(cls, y: Array, centre: float | None = None, scale: float | None = None) -> "Asinh":
        centre = float(np.median(y) if centre is None else centre)
        scale = float(scale or 2 * np.abs(y - centre).mean()) or 1.0
        warped = np.arcsinh((y.astype(float) - centre) / scale)
        spread = float(warped.std(ddof=1)) or 1.0
        return cls(centre, scale, spread, float(warped.min()), float(warped.max()))

    def apply(self, y: Array) -> Array:
        warped = np.arcsinh((y.astype(float) - self.centre) / self.scale)
        return (warped / self.spread).astype(np.float32)

    def inverse(self, values: Array) -> Array:
        warped = values * self.spread
        seen = warped.clip(self.low, self.high)
        return self.centre + self.scale * (np.sinh(seen) + np.cosh(seen) * (warped - seen))

    def undo(self, distribution: Predictive) -> Predictive:
        return Transformed(distribution, self.inverse)
