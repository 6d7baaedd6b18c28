"""The Student-t that Gaussian evidential regression predicts."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy
from numpy.typing import ArrayLike
from scipy.special import betaln

from .base import Array, Predictive, Uncertainty, broadcast_targets, check_levels


@dataclass(frozen=True, eq=False)
class NormalInverseGamma(Predictive):
    """The prediction of Gaussian evidential regression (Amini et al. 2020).

    The target is y ~ N(μ, σ²), with the priors μ ~ N(γ, σ²/ν) and σ² ~ InverseGamma(α, β), where ν
    > 0, β > 0 and α > 1. Averaged over μ and σ², y has a Student-t distribution with location γ,
    squared scale β(1 + ν)/(να) and 2α degrees of freedom. The aleatoric variance is β/(α − 1), and
    the epistemic variance is β/(ν(α − 1)).

    >>> NormalInverseGamma(*np.array([[0.0], [1.0], [2.0], [1.0]])).crps(np.array([0.7]))
    array([0.43879288])
    """

    gamma: Array
    nu: Array
    alpha: Array
    beta: Array

    @property
    def scale(self) -> Array:
        """The Student-t's scale."""
        return np.sqrt(self.beta * (1 + self.nu) / (self.nu * self.alpha))

    @property
    def df(self) -> Array:
        """The Student-t's degrees of freedom."""
        return 2 * self.alpha

    @property
    def prediction(self) -> Array:
        return self.gamma

    @property
    def uncertainty(self) -> Uncertainty:
        noise = self.beta / (self.alpha - 1)
        return Uncertainty(np.sqrt(noise), np.sqrt(noise / self.nu))

    def _std(self) -> Array:
        return np.hypot(*self.uncertainty)

    def _mean(self) -> Array:
        return self.gamma

    def sample(self, n: int = 1, random_state: Any = None) -> Array:
        drawn = np.random.default_rng(random_state).standard_t(self.df, (n, len(self.df)))
        return (self.gamma + self.scale * drawn).T

    def quantile(self, levels: ArrayLike) -> Array:
        standard = scipy.stats.t.ppf(check_levels(levels, increasing=False), self.df[:, None])
        return self.gamma[:, None] + self.scale[:, None] * standard

    @broadcast_targets
    def cdf(self, y: Array) -> Array:
        return scipy.stats.t.cdf(y, self.df, self.gamma, self.scale)

    @broadcast_targets
    def log_prob(self, y: Array) -> Array:
        """The log density at ``y``."""
        return scipy.stats.t.logpdf(y, self.df, self.gamma, self.scale)

    @broadcast_targets
    def crps(self, y: Array) -> Array:
        z, d = (y - self.gamma) / self.scale, self.df
        between = np.sqrt(d) * np.exp(betaln(0.5, d - 0.5) - 2 * betaln(0.5, d / 2))
        tails = 2 * (scipy.stats.t.pdf(z, d) * (d + z * z) - between) / (d - 1)
        return self.scale * (z * (2 * scipy.stats.t.cdf(z, d) - 1) + tails)

    def rescaled(self, shift: Any, scale: Any) -> "NormalInverseGamma":
        gamma = shift + scale * self.gamma
        return NormalInverseGamma(gamma, self.nu, self.alpha, scale**2 * self.beta)
