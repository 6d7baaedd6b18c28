"""Epistemic uncertainty that is counted from the training rows, for any learner.

Take a quantile to be linear in features φ(x), with standard normal weights. A row tells
w = f² / (q (1 − q)) about its q-quantile, where f is the density there. So the weights have the
precision A = I + Σ w φ φᵀ, and the quantile at x has the variance φ(x)ᵀ A⁻¹ φ(x). A network is
not at its optimum, so the square of the Newton step that the same rows ask for is added to that.

Evidence from a Gram matrix follows the last-layer Laplace approximation and SNGP (Liu et al. 2020);
Natural Posterior Networks (Charpentier et al. 2022) take it from a density instead.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import linalg
from scipy.special import ndtri
from scipy.stats import norm

from uqlib.distributions import EvidentialQuantiles, Normal, Predictive, QuantileGrid
from uqlib.distributions.base import Array

from .base import Predictor, Rows

#: The waves' length scales, in standard deviations of the inputs. The likeliest is taken.
LENGTHS = (0.125, 0.25, 0.5, 1.0, 2.0)
#: The last few waves keep this short length, since smooth data do not show that a gap is smooth.
ROUGH, ROUGH_WAVES = 0.3, 64
#: At most this many rows are counted, each standing for its share of the rest.
MOST_ROWS = 30_000


@dataclass
class Features:
    """φ(x): a constant, the inputs, a flag for each unseen category, and random cosine waves."""

    straight: Array
    frequencies: Array
    phases: Array

    @classmethod
    def draw(cls, rows: Rows, source: np.random.Generator) -> "Features":
        size = rows.x[0].size
        is_table = rows.x.ndim == 2 and rows.sources is not None
        sources = np.array(rows.sources if is_table else range(size))
        numbers = np.array(rows.continuous if is_table else range(size), int)
        columns = sources.max() + 1
        straight = np.eye(size) if size <= 128 else source.normal(size=(size, 128)) / 128**0.5
        # A category's centred indicators add up to 0 for a label that was seen, and else to −1.
        flags = sources[:, None] == np.setdiff1d(sources, sources[numbers])
        waves = source.normal(size=(size, 256)) / columns**0.5
        if len(numbers):  # half of the waves run along one input each, to notice a gap in it
            waves[:, 128:] = 0
            waves[np.resize(source.permutation(numbers), 128), range(128, 256)] = source.normal(
                size=128
            )
        waves /= np.sqrt(source.chisquare(5, 256) / 5)  # Student-t: a Matérn kernel
        parts = (
            np.hstack([straight / columns**0.5, flags / 2]),
            waves,
            source.random(256) * 2 * np.pi,
        )
        return cls(*(part.astype(np.float32) for part in parts))

    def at(self, length: float) -> "Features":
        lengths = np.where(np.arange(256) < 256 - ROUGH_WAVES, length, ROUGH).astype(np.float32)
        return replace(self, frequencies=self.frequencies / lengths)

    def __call__(self, x: Array) -> Array:
        x = x.reshape(len(x), -1)
        waves = np.cos(x @ self.frequencies + self.phases) * (2 / len(self.phases)) ** 0.5
        return np.hstack([np.ones((len(x), 1)), x @ self.straight, waves])


def _log_evidence(features: Array, y: Array, weight: Array) -> float:
    scaled = features * np.sqrt(weight)[:, None]
    root = linalg.cholesky(scaled.T @ scaled + np.eye(features.shape[1]), lower=True)
    fit = linalg.solve_triangular(root, features.T @ (weight * y), lower=True)
    return fit @ fit / 2 - np.log(root.diagonal()).sum()


def _information(found: Predictive, sd: Array) -> Array:
    """σ² w at each level: the same for all rows, from the typical spacing of their quantiles."""
    if not isinstance(found, QuantileGrid):
        return np.ones(1)  # of a Gaussian's mean
    z, levels = ndtri(found.levels), found.levels
    spacing = np.median(found.at_score(z + 0.3) - found.at_score(z - 0.3), 0) / 0.6
    slopes = spacing / (np.median(sd) or 1.0)
    return (norm.pdf(z) / slopes.clip(0.1, 10)) ** 2 / (levels * (1 - levels))


def _pulls(found: Any, y: Array, sd: Array, information: Array) -> Array:
    """σ times the slope of each row's log-likelihood in its own prediction: (rows, levels)."""
    if not isinstance(found, QuantileGrid):
        return ((y - found.prediction) / sd)[:, None]
    q = found.levels
    return (q - (y[:, None] < found.values)) * np.sqrt(information / (q * (1 - q)))


@dataclass
class Evidence:
    """Σ φ φᵀ / σ² over the training rows, as its eigenvectors and eigenvalues."""

    features: Features
    axes: Array
    counts: Array
    information: Array  #: σ² w, for each level
    step: Array  #: Newton's, along the axes, for each level
    least_sd: float
    scores: Array  #: the sorted variances of ordinary rows that were not counted

    @classmethod
    def fit(cls, predictor: Predictor, rows: Rows, seed: int) -> "Evidence":
        if rows.y.ndim > 1:
            raise ValueError("evidence='counted' is for one target. Fit a model for each.")
        (used, weight), source = rows.distinct(seed, MOST_ROWS), np.random.default_rng(seed)
        order = source.permutation(len(used))
        x, y, weight = rows.x[used[order]], rows.y[used[order]], weight[order]
        share = len(x) / (len(rows.y) - rows.held_out) if len(x) == MOST_ROWS else 1
        found = predictor.predict(x)
        sd = found.uncertainty.aleatoric
        weight = weight / np.maximum(sd, least := max(1e-4, 0.2 * float(np.median(sd)))) ** 2
        ways = map(Features.draw(rows, source).at, LENGTHS)
        features = max(ways, key=lambda own: _log_evidence(own(x[:1000]), y[:1000], weight[:1000]))
        scaled = features(x) * np.sqrt(weight / share)[:, None]
        counts, axes = linalg.eigh(scaled.T @ scaled)
        counts, information = counts.clip(0), _information(found, sd)
        pull = axes.T @ (scaled.T @ _pulls(found, y, sd, information)) / share**0.5
        if getattr(predictor, "calibrator", None):  # rows that it did not fit have corrected it
            pull[:] = 0
        step = pull / (1 + np.outer(counts, information))
        own = cls(features, axes.astype(np.float32), counts, information, step, least, y)
        variance = own.variance(x)  # without its own row, by Sherman and Morrison
        return replace(own, scores=np.sort(variance / np.maximum(1 - weight * variance, 1e-9)))

    def _projected(self, x: Array) -> Array:
        return self.features(x).astype(np.float32) @ self.axes

    def variance(self, x: Array) -> Array:
        """φᵀ A⁻¹ φ for the mean, whose w is 1/σ²: (rows,)."""
        parts = np.array_split(x, 1 + len(x) // 8192)
        return np.concatenate(
            [self._projected(own) ** 2 @ (1 / (1 + self.counts)) for own in parts]
        )

    def apply(self, found: Any, x: Array) -> Predictive:
        """The distribution at these inputs, with the counted spread in place of its own."""
        along, shrunk = self._projected(x), 1 / (1 + np.outer(self.counts, self.information))
        variance = along**2 @ shrunk + (along @ self.step) ** 2
        if isinstance(found, Normal):
            return replace(found, epistemic=np.sqrt(variance[:, 0]))
        if isinstance(found, EvidentialQuantiles):  # Eq. 11, solved for ν
            nu = found.sigma / variance
            return EvidentialQuantiles(found.levels, found.gamma, nu, found.alpha, found.beta)
        return replace(found, mu_sd=np.sqrt(variance))

    def calibrated(self, x: Array) -> "Evidence":
        """With these held-out rows as the ordinary ones."""
        return replace(self, scores=np.sort(self.variance(x)))

    def p_values(self, x: Array) -> Array:
        """The share of ordinary rows, this one included, with as high a variance."""
        below = np.searchsorted(self.scores, self.variance(x) * (1 - 1e-5))
        return 1 - below / (len(self.scores) + 1)

    def choose(self, predictor: Predictor, x: Array, count: int) -> Array:
        """Greedily, the rows that take most off the variance summed over all (Cohn et al. 1996)."""
        noise = np.maximum(predictor.predict(x).uncertainty.aleatoric, self.least_sd) ** 2
        z = self._projected(x) / np.sqrt(1 + self.counts)  # the rows' covariance is z zᵀ
        reach, chosen = z @ (z.T @ z), list[int]()
        for _ in range(count):
            total = np.einsum("ij,ij->i", z, z) + noise
            gain = np.einsum("ij,ij->i", z, reach) / total
            gain[chosen] = -np.inf
            chosen.append(best := int(gain.argmax()))
            # Counting that row multiplies z by I − u uᵀ.
            u = z[best] / np.sqrt(total[best] + np.sqrt(total[best] * noise[best]))
            along = z @ u
            pull = z.T @ along
            reach = reach - np.outer(along * (2 - u @ u), pull)
            reach, z = reach - np.outer(reach @ u, u), z - np.outer(along, u)
        return np.array(chosen)
