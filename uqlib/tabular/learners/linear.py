"""A ridge regression of the target's centre, another of its spread, and their errors' shape."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.linear_model import RidgeCV

from uqlib.distributions import LEVELS, QuantileGrid
from uqlib.distributions.base import Array

from ..targets import Asinh
from .base import Learner, Rows

#: A fit takes at most this many rows.
MOST_ROWS = 50_000


def _expanded(x: Array, bent: Array, knots: Array) -> Array:
    """The inputs; with knots, their outliers are drawn in, and a hinge is added at each knot."""
    x = x.astype(float)
    if not knots.size:
        return x
    x = 3 * np.arcsinh(x / 3)
    return np.hstack([x, np.maximum(x[:, None, bent] - knots, 0).reshape(len(x), -1) / 2])


def _ridge(x: Array, y: Array, weight: Array, least: float) -> tuple[Array, Array]:
    """For each column of y, the coefficients, intercept last, and the leave-one-out errors."""
    alphas = np.geomspace(least, 30 * len(y), 4 + round(np.log(len(y) / least) / 1.2))
    fit = RidgeCV(alphas, store_cv_results=True, alpha_per_target=True).fit(x, y, weight)
    chosen = np.searchsorted(alphas, np.atleast_1d(fit.alpha_))
    squares = fit.cv_results_.reshape(*y.shape, -1)[:, range(y.shape[1]), chosen] / weight[:, None]
    errors = np.sign(y - fit.predict(x).reshape(y.shape)) * np.sqrt(squares)
    return np.column_stack([np.atleast_2d(fit.coef_), fit.intercept_]), errors


@dataclass
class Line:
    """The quantiles are the inverse warp of centre + spread × shape."""

    bent: Array
    knots: Array
    coefficients: Array  #: of the centre and of the spread
    shape: Array
    warp: Asinh

    def parts(self, x: Array) -> tuple[Array, Array]:
        both = _expanded(x, self.bent, self.knots) @ self.coefficients[:, :-1].T
        centre, spread = (both + self.coefficients[:, -1]).T
        return centre, np.maximum(spread, 0.3)

    def predict(self, x: Array) -> QuantileGrid:
        centre, spread = self.parts(x)
        values = self.warp.inverse(centre[:, None] + spread[:, None] * self.shape)
        return QuantileGrid(np.array(LEVELS), values, np.zeros_like(values))


@dataclass
class Ridge(Learner):
    """It tries straight and hinged inputs, on the target and on warps of it like a logarithm.

    Leave-one-out errors choose among those, set the penalties, and give the quantiles.
    """

    warped = False

    def fit(self, rows: Rows, seed: int) -> Line:
        return self.with_errors(rows, seed, MOST_ROWS)[0]

    def with_errors(self, rows: Rows, seed: int, most: int) -> tuple[Line, Array, Array, Array]:
        """Also the ``most`` rows or fewer that it used, their weights, and each one's centre when
        it was left out."""
        used, weight = rows.distinct(seed, most)
        if len(used) < 3:  # too few to leave one out
            used, weight = np.resize(used, 3), np.ones(3)
        x, y, levels = rows.x[used], rows.y[used].astype(float), np.array(LEVELS)
        low, middle, high = np.quantile(y, [0, 0.5, 1])
        ways = [
            (middle, 1e3),
            (low, middle - low),
            (low, (middle - low) / 8),
            (high, high - middle),
        ]
        warps = [Asinh.fit(y, centre, max(scale, 0.01)) for centre, scale in ways]
        warped = np.column_stack([warp.apply(y) for warp in warps]).astype(float)
        varied = [c for c in rows.continuous or () if len(np.unique(x[:200, c])) > 4]
        bent = np.array(varied, int)
        knots = 3 * np.arcsinh(np.sort(x[:, bent], 0)[np.arange(1, 4) * len(x) // 4] / 3)
        found: list[Any] = []
        for own in [knots[:0], knots][: 1 + bool(varied)]:
            design = _expanded(x, bent, own)
            centres, errors = _ridge(design, warped, weight, 1e-5)
            sizes = np.abs(errors) / (np.abs(errors).mean(0) + 1e-12)
            spreads, misses = _ridge(design, sizes, weight, 3.0)
            for k, warp in enumerate(warps):
                spread, centre = np.maximum(sizes - misses, 0.3)[:, k], (warped - errors)[:, k]
                shape = np.quantile(errors[:, k] / spread, levels)
                error = y[:, None] - warp.inverse(centre[:, None] + spread[:, None] * shape)
                loss = weight @ (error * (levels - (error < 0))).sum(1)
                line = Line(bent, own, np.stack([centres[k], spreads[k]]), shape, warp)
                found.append((loss, line, used, weight, centre))
        return min(found, key=lambda own: own[0])[1:]
