"""Heads: what a network's raw outputs mean, how they are scored, and what they predict.

A head has no weights. Put it after any layer with ``head.n_outputs`` outputs on its last axis.

Parameters
----------
raw
    The last layer's outputs, (..., n_outputs).
y
    The targets, (...).
quantiles
    The levels to predict.
regularization
    λ, the weight of the penalty on evidence for a wrong prediction.
form
    ``"exact"``, or ``"published"`` for the likelihood that DEQR's authors use.
"""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.special import ndtri
from torch import Tensor, nn
from torch.nn import functional as F

from .. import losses
from ..distributions import (
    LEVELS,
    EvidentialQuantiles,
    GaussianMixture,
    LaplaceQuantiles,
    NormalInverseGamma,
    Predictive,
    QuantileGrid,
    check_levels,
)
from ..distributions.base import Array


def _positive(raw: Tensor) -> Tensor:
    return F.softplus(raw) + 1e-6


def _evidence(raw: Tensor) -> tuple[Tensor, ...]:
    gamma, nu, alpha, beta = raw.chunk(4, -1)
    return gamma, _positive(nu), _positive(alpha) + 1, _positive(beta)


class Head(nn.Module):
    """Subclass this for a new method: set ``n_outputs``, and write the three methods."""

    n_outputs: int

    def forward(self, raw: Tensor) -> tuple[Tensor, ...]:
        """Raw outputs (..., n_outputs) to the method's parameters, within their constraints."""
        raise NotImplementedError

    def loss(self, raw: Tensor, y: Tensor) -> Tensor:
        """The loss of each row, (...), from raw outputs (..., n_outputs) and targets (...)."""
        raise NotImplementedError

    def distribution(self, raw: Tensor) -> Predictive:
        """The prediction from raw outputs (rows, n_outputs), or (members, rows, n_outputs)."""
        raise NotImplementedError

    def check(self, raw: Tensor, y: Tensor) -> None:
        """Refuse outputs of another size, and targets that would not pair with their own rows."""
        if raw.shape == (*y.shape, self.n_outputs):
            return
        rows = raw.shape[:-1]
        column = y.shape[-2:] == (*rows[-1:], 1) != (1, 1)
        if raw.shape[-1] != self.n_outputs or (column and y.ndim > 1):
            raise ValueError(
                f"{type(self).__name__} takes outputs (..., {self.n_outputs}) and targets (...), "
                f"and got {tuple(raw.shape)} and {tuple(y.shape)}. Size the last layer by "
                "head.n_outputs, and drop a target's last axis with y.squeeze(-1)."
            )
        losses.check_rows(rows, y.shape, strict=True)

    def arrays(self, raw: Tensor) -> list[Array]:
        """The parameters in NumPy and float64, each (members, rows, ...)."""
        # Each output is made contiguous along the rows, so that work on it is vectorised.
        raw = raw.detach().cpu().mT.contiguous().double().mT
        return [part.numpy() for part in self(raw if raw.ndim == 3 else raw[None])]

    def _only_member(self, raw: Tensor) -> list[Array]:
        if raw.ndim == 3 and len(raw) != 1:
            raise ValueError(
                f"{type(self).__name__} describes one network, and got the outputs of {len(raw)}. "
                "Use an evidential estimator, or a quantile or Gaussian head."
            )
        return [part[0] for part in self.arrays(raw)]


class QuantileHead(Head):
    """The base of heads that predict at several levels. ``q`` holds them on the device."""

    q: Tensor

    def __init__(self, quantiles: Sequence[float] = LEVELS):
        super().__init__()
        self.levels = check_levels(quantiles)
        self.register_buffer("q", torch.tensor(self.levels).float(), persistent=False)


class GaussianHead(Head):
    """A mean μ and a standard deviation σ. Members form a mixture.

    >>> head = GaussianHead()
    >>> network = nn.Linear(3, head.n_outputs)
    >>> head.loss(network(torch.zeros(8, 3)), torch.zeros(8)).shape
    torch.Size([8])
    """

    n_outputs = 2

    def forward(self, raw: Tensor) -> tuple[Tensor, ...]:
        mu, sigma = raw.unbind(-1)
        return mu, _positive(sigma)

    def loss(self, raw: Tensor, y: Tensor) -> Tensor:
        self.check(raw, y)
        return losses.gaussian_nll(y, *self.forward(raw))

    def distribution(self, raw: Tensor) -> GaussianMixture:
        mu, sigma = self.arrays(raw)
        return GaussianMixture(mu.T, sigma.T)


class LaplaceQuantileHead(QuantileHead):
    """An asymmetric Laplace (μ, σ) at each level, with the losses summed (Eq. 3).

    Members' μ and σ are averaged, and the variance of their μ is the epistemic variance.
    """

    def __init__(self, quantiles: Sequence[float] = LEVELS):
        super().__init__(quantiles)
        self.n_outputs = 2 * len(self.levels)

    def forward(self, raw: Tensor) -> tuple[Tensor, ...]:
        mu, sigma = raw.chunk(2, -1)
        return mu, _positive(sigma)

    def loss(self, raw: Tensor, y: Tensor) -> Tensor:
        self.check(raw, y)
        mu, sigma = self.forward(raw)
        return losses.asymmetric_laplace_nll(y[..., None], mu, sigma, self.q).sum(-1)

    def distribution(self, raw: Tensor) -> LaplaceQuantiles:
        mu, sigma = self.arrays(raw)
        return LaplaceQuantiles(self.levels, mu.mean(0), np.std(mu, 0), sigma.mean(0))


class TiltedHead(QuantileHead):
    """Quantiles that cannot cross, scored by the tilted loss (Eq. 2) summed over the levels.

    The outputs are the middle quantile, a common scale, and a correction to each gap, so that the
    shape starts as a Gaussian's. Members' quantiles are averaged.

    >>> head = TiltedHead((0.05, 0.5, 0.95))
    >>> bool((head(torch.randn(8, head.n_outputs))[0].diff() > 0).all())
    True
    """

    ladder: Tensor

    def __init__(self, quantiles: Sequence[float] = LEVELS):
        super().__init__(quantiles)
        count, middle = len(self.levels), np.abs(self.levels - 0.5).argmin()
        gap, level = np.ogrid[: count - 1, :count]
        ladder = np.diff(ndtri(self.levels))[:, None] * (1.0 * (gap < level) - (gap < middle))
        self.register_buffer("ladder", torch.tensor(ladder).float(), persistent=False)
        self.n_outputs = count + 1

    def forward(self, raw: Tensor) -> tuple[Tensor, ...]:
        middle, scale, shape = raw.split([1, 1, self.n_outputs - 2], -1)
        gaps = _positive(torch.add(scale - 1, shape, alpha=0.3))
        return (middle + gaps @ self.ladder.to(raw),)

    def loss(self, raw: Tensor, y: Tensor) -> Tensor:
        self.check(raw, y)
        return losses.tilted(y[..., None], self.forward(raw)[0], self.q).sum(-1)

    def distribution(self, raw: Tensor) -> QuantileGrid:
        (values,) = self.arrays(raw)
        return QuantileGrid(self.levels, values.mean(0), values.std(0))


class EvidentialHead(Head):
    """(γ, ν, α, β) of Gaussian evidential regression."""

    n_outputs = 4

    def __init__(self, regularization: float = 0.01):
        super().__init__()
        self.regularization = regularization

    def forward(self, raw: Tensor) -> tuple[Tensor, ...]:
        return tuple(part.squeeze(-1) for part in _evidence(raw))

    def loss(self, raw: Tensor, y: Tensor) -> Tensor:
        self.check(raw, y)
        gamma, nu, alpha, beta = self.forward(raw)
        penalty = losses.evidential_regularizer(y, gamma, nu, alpha)
        return losses.evidential_nll(y, gamma, nu, alpha, beta) + self.regularization * penalty

    def distribution(self, raw: Tensor) -> NormalInverseGamma:
        return NormalInverseGamma(*self._only_member(raw))


class EvidentialQuantileHead(QuantileHead):
    """(γ, ν, α, β) at each level, with Eq. 14 summed over them."""

    def __init__(
        self,
        quantiles: Sequence[float] = LEVELS,
        regularization: float = 0.5,
        form: losses.Form = "exact",
    ):
        super().__init__(quantiles)
        self.n_outputs = 4 * len(self.levels)
        self.regularization, self.form = regularization, form

    def forward(self, raw: Tensor) -> tuple[Tensor, ...]:
        return _evidence(raw)

    def loss(self, raw: Tensor, y: Tensor) -> Tensor:
        self.check(raw, y)
        gamma, nu, alpha, beta = self.forward(raw)
        given = (y[..., None], gamma, nu, alpha, beta, self.q)
        penalty = losses.evidential_quantile_regularizer(*given)
        nll = losses.evidential_quantile_nll(*given, self.form)
        return torch.add(nll, penalty, alpha=self.regularization).sum(-1)

    def distribution(self, raw: Tensor) -> EvidentialQuantiles:
        return EvidentialQuantiles(self.levels, *self._only_member(raw))
