"""The papers' losses, on PyTorch tensors. Equation numbers are the DEQR paper's.

Each function returns a loss for every element, so take the mean yourself. The arguments broadcast:
to score ``y`` at several quantile levels, give it a last axis of length one. A parameter that
should be positive and has underflowed to zero still gives a finite loss and gradient. A negative
one is not corrected.

Every loss is computed and returned in at least float32. Where a target is missing (NaN or
infinite), the loss is NaN and passes no gradient, so ``loss[y.isfinite()].mean()`` trains on the
known targets alone.

Parameters
----------
y
    The targets.
q
    The quantile level, strictly between 0 and 1, or a tensor of levels.
prediction
    The predicted quantile.
mu
    The location μ: a Gaussian's mean, or an asymmetric Laplace's quantile.
sigma
    The scale σ, above 0.
gamma
    The centre γ of the normal-inverse-gamma prior, which is the prediction.
nu
    The evidence ν > 0 for that centre.
alpha
    The shape α > 1 of the inverse gamma prior on the noise.
beta
    The scale β > 0 of that prior.
form
    ``"exact"`` for the likelihood that follows from the paper's model, or ``"published"`` for the
    one that the authors' program uses.
"""

import math
from collections.abc import Callable
from functools import wraps
from itertools import combinations
from typing import Any, Literal, ParamSpec

import torch
from torch import Tensor

__all__ = [
    "asymmetric_laplace_nll",
    "check_rows",
    "evidential_nll",
    "evidential_quantile_nll",
    "evidential_quantile_regularizer",
    "evidential_regularizer",
    "gaussian_nll",
    "mixture_constants",
    "tilted",
]

Form = Literal["exact", "published"]
Level = Tensor | float
_P = ParamSpec("_P")

_OMEGA_FACTOR = {"exact": 2.0, "published": 4.0}
#: The smallest floors whose cubes, which the gradients divide by, do not overflow.
_FLOAT32_FLOOR, _FLOAT64_FLOOR = 1e-10, 1e-30


def widened(value: Any) -> Any:
    """A tensor of half precision in float32, and anything else as it is."""
    is_half = isinstance(value, Tensor) and value.dtype in (torch.float16, torch.bfloat16)
    return value.float() if is_half else value


def on_known_targets(formula: Callable[..., Tensor], y: Any, *args: Any, **kwargs: Any) -> Tensor:
    """``formula(y, ...)`` in at least float32, with NaN and no gradient where ``y`` is missing."""
    y = widened(y)
    # A NaN must never enter the formula: its backward pass would multiply it by the mask's zero.
    filled = y.nan_to_num(0, 0, 0) if isinstance(y, Tensor) else y
    loss = formula(filled, *map(widened, args), **{key: widened(kwargs[key]) for key in kwargs})
    return loss if filled is y else loss.where(filled == y, math.nan)


def _guarded(formula: Callable[_P, Tensor]) -> Callable[_P, Tensor]:
    """Sends each call through :func:`on_known_targets`."""

    @wraps(formula)
    def loss(*args: _P.args, **kwargs: _P.kwargs) -> Tensor:
        return on_known_targets(formula, *args, **kwargs)

    return loss


def _positive(value: Tensor) -> Tensor:
    return value + (_FLOAT64_FLOOR if value.dtype == torch.float64 else _FLOAT32_FLOOR)


def check_rows(*shapes: tuple[int, ...], strict: bool = False) -> None:
    """Raise an error if broadcasting would pair every row with every other.

    That is what happens to the shapes (n,) and (n, 1), which broadcast to (n, n).

    Parameters
    ----------
    shapes
        The shapes of the tensors that are about to be broadcast together.
    strict
        Whether to check shapes that have the same number of axes too, such as (1, n) and (n, 1). By
        default those are taken to be intended.
    """
    if not strict and len({len(shape) for shape in shapes}) == 1:
        return
    broadcast_size = math.prod(torch.broadcast_shapes(*shapes))
    if any(math.prod(shape) == broadcast_size for shape in shapes):
        return
    for one, other in combinations(shapes, 2):
        rows, other_rows = [[size for size in shape if size > 1][:1] for shape in (one, other)]
        if rows and rows == other_rows and (strict or len(one) != len(other)):
            raise ValueError(
                f"Shapes {tuple(one)} and {tuple(other)} would pair every row with every other. "
                "Give the rows one axis throughout, with y[:, None] or y.squeeze(-1)."
            )


def _residual(y: Tensor, prediction: Tensor, *others: Tensor) -> Tensor:
    arguments = y, prediction, *others
    check_rows(*(given.shape for given in arguments if not isinstance(given, (int, float))))
    return y - prediction


def _check_level(q: Level) -> None:
    # Levels in a tensor are not read, since that would stall a GPU at every step.
    if not isinstance(q, Tensor) and not 0 < q < 1:
        raise ValueError(f"q must lie strictly between 0 and 1, not {q}. Write 95% as 0.95.")


def tilt(error: Any, q: Any) -> Any:
    """The tilted loss of errors: the one formula, for tensors and for NumPy arrays."""
    if not isinstance(error, Tensor):
        return error * (q - (error < 0))
    _check_level(q)
    return error * (q - (error < 0).to(error.dtype))


def mixture_constants(q: Level) -> tuple[Level, Level]:
    """The constants τ and ω that write an asymmetric Laplace as a mixture of Gaussians (Eq. 4).

    They are τ = (1 − 2q) / (q(1 − q)) and ω = 2 / (q(1 − q)).

    >>> mixture_constants(0.5)
    (0.0, 8.0)
    """
    _check_level(q)
    spread = q * (1 - q)
    return (1 - 2 * q) / spread, 2 / spread


@_guarded
def tilted(y: Tensor, prediction: Tensor, q: Level) -> Tensor:
    """The tilted, or pinball, loss, whose mean is least at the q-quantile (Eq. 2).

    It is ρ_q(e) = max(q e, (q − 1) e), where e = y − prediction.

    >>> tilted(torch.tensor([1.0, -1.0]), torch.zeros(2), 0.9)
    tensor([0.9000, 0.1000])
    """
    return tilt(_residual(y, prediction), q)


@_guarded
def asymmetric_laplace_nll(y: Tensor, mu: Tensor, sigma: Tensor, q: Level) -> Tensor:
    """The negative log-likelihood of an asymmetric Laplace distribution (Eq. 3).

    Its density is q(1 − q)/σ · exp(−ρ_q((y − μ)/σ)), where ρ_q is the tilted loss.
    """
    sigma = _positive(sigma)
    return tilt(_residual(y, mu, sigma), q) / sigma + torch.log(sigma / (q * (1 - q)))


@_guarded
def gaussian_nll(y: Tensor, mu: Tensor, sigma: Tensor) -> Tensor:
    """The negative log-likelihood of a Gaussian with mean μ and standard deviation σ.

    It includes the constant, log(2π)/2.
    """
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


@_guarded
def evidential_nll(y: Tensor, gamma: Tensor, nu: Tensor, alpha: Tensor, beta: Tensor) -> Tensor:
    """The negative log-likelihood of Gaussian evidential regression (Amini et al. 2020).

    It is that of a Student-t with location γ, squared scale β(1 + ν)/(να) and 2α degrees of
    freedom.
    """
    width = 2 * _positive(beta) * (1 + _positive(nu).reciprocal())
    return _student_nll(_residual(y, gamma, nu, alpha, beta), width, alpha)


@_guarded
def evidential_regularizer(y: Tensor, gamma: Tensor, nu: Tensor, alpha: Tensor) -> Tensor:
    """Amini et al.'s (2020) penalty on confident errors: abs(y − γ) times the evidence 2ν + α."""
    return _residual(y, gamma, nu, alpha).abs() * (2 * nu + alpha)


@_guarded
def evidential_quantile_nll(
    y: Tensor,
    gamma: Tensor,
    nu: Tensor,
    alpha: Tensor,
    beta: Tensor,
    q: Level,
    form: Form = "exact",
) -> Tensor:
    """The negative log-likelihood of evidential quantile regression (Eq. 9, corrected).

    Let z = β/(α − 1), and take τ and ω from :func:`mixture_constants`. The marginal likelihood of
    Eq. 7 is then a Student-t with location γ + τz, squared scale β(1 + ωνz)/(να) and 2α degrees of
    freedom. ``form="published"`` doubles that squared scale, as Eq. 8 and the authors' program do.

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


@_guarded
def evidential_quantile_regularizer(
    y: Tensor, gamma: Tensor, nu: Tensor, alpha: Tensor, beta: Tensor, q: Level
) -> Tensor:
    """DEQR's penalty on confident errors: the tilted loss times the evidence (Eq. 12 and 13).

    It is ρ_q(y − γ) · (2ν + α + 1/β).
    """
    error = _residual(y, gamma, nu, alpha, beta)
    return tilt(error, q) * (2 * nu + alpha + _positive(beta).reciprocal())
