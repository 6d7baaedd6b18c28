"""A target with bounds, and with values on which it piles up."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .base import Array, Predictive, Uncertainty, by_row, integrated_pinball
from .composed import Transformed
from .conformal import Calibrated


@dataclass
class Support:
    """Spreads each pile of equal targets evenly over a stretch of its own, and undoes that.

    A learner then sees a continuous target, and whatever probability it gives a stretch is the
    pile's. A pile's stretch reaches halfway to the values on either side, and all larger targets
    move up by ``room``.
    """

    low: float  #: the least possible target
    high: float  #: the greatest
    piles: list[list[float]]  #: each as (value, below, above, room)
    guessed: bool = False  #: whether the bounds were found from the targets

    @classmethod
    def fit(cls, y: Array, bounds: Any) -> "Support":
        """The bounds and the piles of some targets.

        Parameters
        ----------
        y
            The training targets.
        bounds
            (low, high), with ``None`` for no bound, or ``"auto"``.
        """
        if y.ndim > 1:
            raise ValueError("bounds is for one target. Fit a model for each, or pass bounds=None.")
        values, counts = np.unique(y, return_counts=True)
        share, beside = counts / len(y), np.maximum(np.r_[0, counts[:-1]], np.r_[counts[1:], 0])
        at_end = np.isin(values, values[[0, -1]])
        stands_out, is_common = counts >= 3 * beside, share >= 0.1
        piled = (stands_out & (at_end | is_common)) | (at_end & is_common & (counts > beside))
        piled = (piled | (share >= 1 / 3)) & (share >= 0.02) & (counts >= 10) & (len(values) > 1)
        if guessed := isinstance(bounds, str):
            ends, is_wall = values[[0, -1]], piled[[0, -1]] | (len(values) == 1)
            bounds = np.where(is_wall, ends, _natural(y) if len(y) >= 20 else np.nan)
        low, high = np.where(np.isnan(given := np.array(bounds, float)), [-np.inf, np.inf], given)
        halves = np.diff(values, prepend=values[0], append=values[-1]) / 2
        others = y[~np.isin(y, values[piled])]
        spread = np.subtract(*np.quantile(others, [0.9, 0.1])) if len(others) else 0
        rooms = spread * np.minimum(12, share / (1 - share + 1e-9))  # about as dense as the rest
        piles = np.column_stack([values, halves[:-1], halves[1:], rooms])[piled]
        return cls(float(low), float(high), piles.tolist(), guessed)

    def admitting(self, y: Array) -> "Support":
        """Without a guessed bound that these targets pass. To pass a given one is an error.

        Parameters
        ----------
        y
            Observed targets.
        """
        if not (outside := (y < self.low) | (y > self.high)).any():
            return self
        problem = (
            f"y has {outside.sum()} value(s) outside the bounds ({self.low:g}, {self.high:g}); "
            f"the first is {y[outside][0]:g}, in row {outside.argmax()}."
        )
        if not self.guessed:
            raise ValueError(f"{problem} Correct them, or fit with other bounds=.")
        warnings.warn(f"{problem} That bound was only a guess, and is dropped.", stacklevel=2)
        low = self.low if y.min() >= self.low else -np.inf
        return replace(self, low=low, high=self.high if y.max() <= self.high else np.inf)

    def apply(self, y: Array, place: Any) -> Array:
        """The continuous target.

        Parameters
        ----------
        y, place
            The targets, and where in its stretch a piled one goes, from 0 to 1.
        """
        spread = y.astype(float)
        for value, below, above, room in self.piles:
            within = (y >= value - below) & (y <= value + above)
            inside = (
                value - y - below + np.where(y == value, place, y > value) * (below + room + above)
            )
            spread = spread + np.where(within, inside, room * (y > value))
        return spread

    def inverse(self, values: Array) -> Array:
        for value, below, above, room in self.piles:
            moved = np.where(values > value + room + above, values - room, value)
            values = np.where(values < value - below, values, moved)
        return np.clip(values, self.low, self.high)


def _natural(y: Array) -> list[float]:
    """Zero if no target passes it; 1 for shares, and 100 for percentages that come near it."""
    low, high = y.min(), y.max()
    is_percent = high == 100 or np.quantile(y, 0.95) > 90
    top = (
        1 if low >= 0 and high <= 1 else 100 if low >= 0 and high <= 100 and is_percent else np.nan
    )
    return [0 if low >= 0 else np.nan, 0 if high <= 0 else top]


@dataclass(frozen=True, eq=False)
class Bounded(Predictive):
    """The distribution of a target whose continuous form, by ``support``, follows ``latent``.

    The method's own parameters are those of ``latent``.
    """

    latent: Predictive  #: the distribution of the continuous form
    support: Support  #: which leads back to the target

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name in ("latent", "support", "log_prob"):
            raise AttributeError(f"A bounded distribution has no {name}.")
        found = getattr(self.latent, name)
        if name == "base":
            return replace(self, latent=found)
        return self.support.inverse(found) if name in ("mu", "gamma", "values") else found

    @property
    def prediction(self) -> Array:
        return self.support.inverse(self.latent.prediction)

    @property
    def uncertainty(self) -> Uncertainty:
        if not self.support.piles:
            return self.latent.uncertainty
        own = self.latent.base if isinstance(self.latent, Calibrated) else self.latent
        return Transformed(own, self.support.inverse).uncertainty

    def quantile(self, levels: ArrayLike) -> Array:
        return self.support.inverse(self.latent.quantile(levels))

    def _anywhere(self, levels: Array) -> Array:
        return self.support.inverse(self.latent._anywhere(levels))

    def interval(self, coverage: float = 0.9) -> Array:
        return self.support.inverse(self.latent.interval(coverage))

    def sample(self, n: int = 1, random_state: Any = None) -> Array:
        return self.support.inverse(self.latent.sample(n, random_state))

    def cdf(self, y: Array) -> Array:
        y, support = by_row(y, self.latent.uncertainty.aleatoric), self.support
        inside = self.latent.cdf(support.apply(y, 1.0))
        return np.where(y < support.low, 0.0, np.where(y >= support.high, 1.0, inside))

    def crps(self, y: Array) -> Array:
        return integrated_pinball(by_row(y, self.latent.uncertainty.aleatoric), self._anywhere)

    def rescaled(self, shift: Any, scale: Any) -> "Bounded":
        low, high, piles = self.support.low, self.support.high, self.support.piles
        piles = [[shift + scale * own[0], *(scale * np.array(own[1:]))] for own in piles]
        support = Support(shift + scale * low, shift + scale * high, piles)
        return Bounded(self.latent.rescaled(shift, scale), support)
