"""Elementwise losses on tensors. Equation numbers are the DEQR paper's.

Nothing is reduced, and arguments broadcast: give ``y`` a last axis of length one to score it
at several levels. A positive parameter that has underflowed to zero still gives a finite loss
and gradient; a negative one is a mistake, and is not repaired.

Parameters
----------
y
    The targets.
q
    The quantile level, strictly between 0 and 1, or a tensor of levels.
prediction, mu
    The predicted quantile, or a Gaussian's mean.
sigma
    The scale σ, above 0.
gamma, nu
    The prior's centre γ, and the evidence for it, ν > 0.
alpha
    The shape α > 1 of the prior on the noise.
beta
    The scale β > 0 of that prior.
form
    ``"exact"``, or ``"published"`` for the likelihood that the authors use.
"""

import math
from functools import lru_cache
from itertools import combinations
from typing import Literal

import torch
from torch import Tensor

__all__ = [
    "check_rows",
    "mixture_constants",
    "tilted",
    "asymmetric_laplace_nll",
    "gaussian_nll",
    "evidential_nll",
    "evidential_regularizer",
    "evidential_quantile_nll",
    "evidential_quantile_regularizer",
]

Form = Literal["exact", "published"]
Level = Tensor | float

_OMEGA_FACTOR = {"exact": 2.0, "published": 4.0}


def _positive(value: Tensor) -> Tensor:
    # The smallest floors whose cubes, which the gradients divide by, do not overflow.
    return value + (1e-30 if value.dtype == torch.float64 else 1e-10)


@lru_cache(256)
def check_rows(*shapes: tuple[int, ...], strict: bool = False) -> None:
    """Refuse shapes that hold the same rows on different axes, as (n,) and (n, 1) do.

    Parameters
    ----------
    shapes
        Those of the tensors that are about to broadcast.
    strict
        If false, shapes with equally many axes are taken to be meant as they are.
    """
    grows = math.prod(torch.broadcast_shapes(*shapes)) > max(map(math.prod, shapes))
    for one, other in combinations(shapes, 2) if grows else ():
        first, second = ([size for size in shape if size > 1][:1] for shape in (one, other))
        if first == second != [] and (strict or len(one) != len(other)):
            raise ValueError(
                f"Shapes {tuple(one)} and {tuple(other)} would pair every row with every other. "
                "Give the rows one axis throughout, with y[:, None] or y.squeeze(-1)."
            )


def _residual(y: Tensor, prediction: Tensor, *others: Tensor) -> Tensor:
    check_rows(*(getattr(own, "shape", ()) for own in (y, prediction, *others)))
    return y - prediction


def _check_level(q: Level) -> None:
    # Levels in a tensor are not read, since that would stall a GPU at every step.
    if not isinstance(q, Tensor) and not 0 < q < 1:
        raise ValueError(f"q must lie strictly between 0 and 1, not {q}. Write 95% as 0.95.")


def _tilt(error: Tensor, q: Level) -> Tensor:
    _check_level(q)
    return error * (q - (error < 0).to(error.dtype))


def mixture_constants(q: Level) -> tuple[Level, Level]:
    """τ = (1 − 2q) / (q(1 − q)) and ω = 2 / (q(1 − q)), of Eq. 4.

    >>> mixture_constants(0.5)
    (0.0, 8.0)
    """
    _check_level(q)
    spread = q * (1 - q)
    return (1 - 2 * q) / spread, 2 / spread


def tilted(y: Tensor, prediction: Tensor, q: Level) -> Tensor:
    """The tilted (pinball) loss max(q e, (q − 1) e), with e = y − prediction (Eq. 2).

    >>> tilted(torch.tensor([1.0, -1.0]), torch.zeros(2), 0.9)
    tensor([0.9000, 0.1000])
    """
    return _tilt(_residual(y, prediction), q)


def asymmetric_laplace_nll(y: Tensor, mu: Tensor, sigma: Tensor, q: Level) -> Tensor:
    """−log of q(1 − q)/σ · exp(−ρ_q((y − μ)/σ)) (Eq. 3)."""
    sigma = _positive(sigma)
    return _tilt(_residual(y, mu, sigma), q) / sigma + torch.log(sigma / (q * (1 - q)))


def gaussian_nll(y: Tensor, mu: Tensor, sigma: Tensor) -> Tensor:
    """−log N(y; μ, σ²), constant included. σ is a standard deviation."""
    sigma = _positive(sigma)
    z = _residual(y, mu, sigma) / sigma
    return torch.addcmul(sigma.log() + 0.5 * math.log(2 * math.pi), z, z, value=0.5)


def _student_nll(error: Tensor, width: Tensor, alpha: Tensor) -> Tensor:
    """The Student-t's NLL at 2α degrees of freedom, with width = Ω/ν = 2α · scale²."""
    return (
        0.5 * torch.log(math.pi * width)
        + (alpha + 0.5) * torch.log1p(error * error / width)
        + (torch.lgamma(alpha) - torch.lgamma(alpha + 0.5))
    )


def evidential_nll(y: Tensor, gamma: Tensor, nu: Tensor, alpha: Tensor, beta: Tensor) -> Tensor:
    """The Gaussian evidential NLL of Amini et al. (2020).

    It is a Student-t's, with location γ, scale² β(1 + ν)/(να) and 2α degrees of freedom.
    """
    width = 2 * _positive(beta) * (1 + _positive(nu).reciprocal())
    return _student_nll(_residual(y, gamma, nu, alpha, beta), width, alpha)


def evidential_regularizer(y: Tensor, gamma: Tensor, nu: Tensor, alpha: Tensor) -> Tensor:
    """The error times the evidence, abs(y − γ) · (2ν + α) (Amini et al. 2020)."""
    return _residual(y, gamma, nu, alpha).abs() * (2 * nu + alpha)


def evidential_quantile_nll(
    y: Tensor,
    gamma: Tensor,
    nu: Tensor,
    alpha: Tensor,
    beta: Tensor,
    q: Level,
    form: Form = "exact",
) -> Tensor:
    """The NLL of evidential quantile regression (Eq. 9, corrected).

    With z = β/(α − 1), the marginal of Eq. 7 is a Student-t with location γ + τz, scale²
    β(1 + ωνz)/(να) and 2α degrees of freedom. ``form="published"`` doubles that squared scale,
    as Eq. 8 and the authors' program do.

    >>> point = torch.tensor([-4.0, 0.3, 1.7, 2.5, 0.8])  # y, γ, ν, α, β
    >>> evidential_quantile_nll(*point, q=0.9).neg().exp()
    tensor(0.1848)
    """
    if form not in _OMEGA_FACTOR:
        raise ValueError(f"form must be 'exact' or 'published', not {form!r}.")
    tau, omega = mixture_constants(q)
    beta = _positive(beta)
    z = beta / _positive(alpha - 1)
    width = _OMEGA_FACTOR[form] * beta * (_positive(nu).reciprocal() + omega * z)
    return _student_nll(_residual(y, gamma, nu, alpha, beta) - tau * z, width, alpha)


def evidential_quantile_regularizer(
    y: Tensor, gamma: Tensor, nu: Tensor, alpha: Tensor, beta: Tensor, q: Level
) -> Tensor:
    """The tilted loss times the evidence, ρ_q(y − γ) · (2ν + α + 1/β) (Eq. 12 and 13)."""
    error = _residual(y, gamma, nu, alpha, beta)
    return _tilt(error, q) * (2 * nu + alpha + _positive(beta).reciprocal())
