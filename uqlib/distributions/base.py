"""What every predictive distribution can answer."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtr

Array = NDArray[Any]

#: The default levels: the median, and the ends of the 20% to 99% central intervals.
LEVELS = (
    *(0.005, 0.025, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5),
    *(0.6, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95, 0.975, 0.995),
)


class Uncertainty(NamedTuple):
    """Two standard deviations per row, in the target's unit."""

    aleatoric: Array  #: the noise in the target
    epistemic: Array  #: the model's doubt about its own prediction


def check_levels(levels: ArrayLike) -> Array:
    """The levels as an array, if they increase and lie strictly between 0 and 1."""
    array = np.atleast_1d(np.asarray(levels, dtype=float))
    if array.ndim != 1 or not array.size or not np.all((array > 0) & (array < 1)):
        raise ValueError(
            f"quantiles must lie strictly between 0 and 1, like (0.05, 0.5, 0.95); got {levels!r}."
        )
    if np.any(np.diff(array) <= 0):
        raise ValueError(f"quantiles must be in increasing order, with no repeats; got {levels!r}.")
    return array


def interval_levels(coverage: float) -> tuple[float, float]:
    """The levels at the two ends of a central interval."""
    if not 0 < coverage < 1:
        raise ValueError(
            f"coverage must lie strictly between 0 and 1, not {coverage}. Write 90% as 0.9."
        )
    return (1 - coverage) / 2, (1 + coverage) / 2


def by_row(y: ArrayLike, like: Array) -> Array:
    """Targets as floats, from a Series, a list or one number too. A single column is flattened."""
    array = np.asarray(y, dtype=float)
    array = array[:, 0] if like.ndim == 1 and array.shape == (len(like), 1) else array
    return array if array.ndim else np.full(like.shape, array)


#: The normal scores at which a quantile function is read for a mean or a sample.
_SCORES = np.linspace(-4.5, 4.5, 451)


class _Mean:
    """A property that gives way to a subclass's field of the same name."""

    def __get__(self, distribution: "Predictive | None", owner: Any = None) -> Array:
        if distribution is None:
            raise AttributeError("mean")
        return distribution._mean()


class Predictive(ABC):
    """A distribution for each of n rows. With several targets, read (n, targets) for (n,).

    Its ``mean`` is each row's expected value, (n,): what to add up for a total.

    Parameters
    ----------
    y
        A target for each row, or one number for all.
    levels
        Increasing, and strictly between 0 and 1.
    coverage
        The share that an interval should hold, such as 0.9.
    shift, scale
        Added to the target, and multiplying it.
    """

    mean: Any = _Mean()

    @property
    @abstractmethod
    def prediction(self) -> Array:
        """The point prediction, (n,): the mean, or a quantile model's median."""

    @property
    @abstractmethod
    def uncertainty(self) -> Uncertainty:
        """The aleatoric and epistemic standard deviations."""

    @abstractmethod
    def quantile(self, levels: ArrayLike) -> Array:
        """The quantiles at increasing levels, (n, levels). They never cross."""

    @abstractmethod
    def cdf(self, y: Array) -> Array:
        """Each row's probability of a value at or below its ``y``, (n,)."""

    @abstractmethod
    def crps(self, y: Array) -> Array:
        """∫ (F(t) − 1{t ≥ y})² dt for each row, (n,)."""

    @abstractmethod
    def rescaled(self, shift: Any, scale: Any) -> "Predictive":
        """The distribution of ``shift + scale * y``, for a positive scale."""

    def interval(self, coverage: float = 0.9) -> Array:
        """The central interval, (n, 2)."""
        return self.quantile(interval_levels(coverage))

    def _anywhere(self, levels: Array) -> Array:
        """The quantiles at any levels, even of a model that was trained at a few."""
        return self.quantile(levels)

    def _expected(self, function: Any) -> Array:
        weights = np.exp(-(_SCORES**2) / 2) / np.exp(-(_SCORES**2) / 2).sum()
        parts = zip(np.split(ndtr(_SCORES), 11), np.split(weights, 11))
        return np.sum([function(self._anywhere(levels)) @ own for levels, own in parts], 0)

    def _mean(self) -> Array:
        return self._expected(lambda values: values)

    def _std(self) -> Array:
        mean = self.mean[..., None]
        return np.sqrt(self._expected(lambda values: (values - mean) ** 2))

    def sample(self, n: int = 1, random_state: Any = None) -> Array:
        """Independent draws for each row: (rows, n).

        Parameters
        ----------
        n
            How many.
        random_state
            A seed, or a NumPy generator.
        """
        curve = self._anywhere(ndtr(_SCORES))
        drawn = np.random.default_rng(random_state).standard_normal((*curve.shape[:-1], n))
        left, share = np.divmod(np.interp(drawn, _SCORES, np.arange(451.0)).clip(max=449.999), 1)
        low, high = (np.take_along_axis(curve, left.astype(int) + step, -1) for step in (0, 1))
        return low + share * (high - low)


def concatenate(parts: Sequence[Predictive]) -> Predictive:
    """One distribution for the rows of several. Every array but ``levels`` must be by row."""
    whole = copy.copy(parts[0])
    for name, value in vars(parts[0]).items():
        if isinstance(value, np.ndarray) and value.ndim and name != "levels":
            vars(whole)[name] = np.concatenate([getattr(part, name) for part in parts])
    return whole


def integrated_pinball(y: Array, quantile: Any) -> Array:
    """The CRPS, as twice the tilted loss integrated over 1,000 levels by the midpoint rule."""
    total = np.zeros(len(y))
    for levels in np.split((np.arange(1000) + 0.5) / 1000, 50):
        error = y[:, None] - quantile(levels)
        total += (error * (levels - (error < 0))).sum(1)
    return total / 500
