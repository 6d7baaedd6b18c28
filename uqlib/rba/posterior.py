"""Variational posteriors, with one draw of noise and one KL term for all of a model's weights."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.distributions import Beta

_drawn: ContextVar[Mapping[nn.Module, Tensor] | None] = ContextVar("drawn", default=None)


class _Posterior(nn.Module):
    def forward(self) -> Tensor:
        """The value that :func:`draw` has fixed, or else a fresh, reparameterised sample."""
        value = (_drawn.get() or {}).get(self)
        return Joint(self).sample()[self] if value is None else value


class GaussianPosterior(_Posterior):
    """A mean-field Gaussian over a tensor of weights: w = μ + σ ε (Eq. 7–9).

    Parameters
    ----------
    mean
        The starting means, in the shape of the weights.
    prior_mean, prior_sd
        Of every entry's Gaussian prior (Eq. 1–5). With ``prior_sd=None`` it is hierarchical (Eq.
        6), and its spread is learned.

    Examples
    --------
    >>> weights = GaussianPosterior(torch.zeros(3), sd=1.0, prior_sd=1.0)
    >>> weights().shape, kl_divergence(weights).item()
    (torch.Size([3]), 0.0)
    """

    prior_mean: Tensor
    log_prior_sd: Tensor

    def __init__(
        self,
        mean: Tensor,
        sd: float = 0.003,
        prior_mean: Tensor | float = 0.0,
        prior_sd: float | None = None,
    ):
        super().__init__()
        self.mean = nn.Parameter(mean.clone())
        self.log_sd = nn.Parameter(torch.full_like(mean, math.log(sd)))
        self.register_buffer("prior_mean", (torch.zeros_like(mean) + prior_mean).flatten())
        if prior_sd is None:
            self.log_prior_sd = nn.Parameter(mean.new_full((1,), math.log(0.2)))
        else:
            self.register_buffer("log_prior_sd", mean.new_full((1,), math.log(prior_sd)))

    @property
    def variance(self) -> Tensor:
        """σ², for each weight."""
        return (2 * self.log_sd).exp()


class BetaPosterior(_Posterior):
    """A Beta posterior over one weight between 0 and 1, with a Beta prior (Eq. 46, 47).

    Parameters
    ----------
    start, prior
        The two counts of the starting posterior, and of the prior.
    """

    prior: Tensor

    def __init__(self, start: Sequence[float] = (50.0, 50.0), prior: Sequence[float] = (2.0, 2.0)):
        super().__init__()
        self.log_counts = nn.Parameter(torch.tensor(start).float().log())
        self.register_buffer("prior", torch.tensor(prior).float())

    @property
    def distribution(self) -> Beta:
        """The posterior."""
        return _beta(self.log_counts.exp())


def _beta(counts: Tensor) -> Beta:
    first, second = counts.unbind(-1)
    return Beta(first, second, validate_args=False)  # validation would stall a GPU


@lru_cache(32)
def _owners(sizes: tuple[int, ...], device: torch.device) -> Tensor:
    """For each entry of tensors laid end to end, the number of its tensor."""
    with torch.inference_mode(False):
        return torch.from_numpy(np.repeat(np.arange(len(sizes)), sizes)).to(device)


class Joint:
    """All of a module's posteriors as one vector. They are independent (Eq. 51, 54, 55)."""

    def __init__(self, module: nn.Module):
        parts = list(module.modules())
        self.gaussians = [part for part in parts if isinstance(part, GaussianPosterior)]
        self.betas = [part for part in parts if isinstance(part, BetaPosterior)]
        if not self.gaussians and not self.betas:
            raise ValueError(f"{type(module).__name__} has no Bayesian layer. Use uqlib.rba's.")
        self.sizes = tuple(part.mean.numel() for part in self.gaussians)
        if self.gaussians:
            self.mean = torch.cat([part.mean.flatten() for part in self.gaussians])
            self.log_sd = torch.cat([part.log_sd.flatten() for part in self.gaussians])
            self.sd = self.log_sd.exp()
        if self.betas:
            self.counts = torch.stack([part.log_counts for part in self.betas]).exp()

    def sample(self, seed: int | None = None, mean: bool = False) -> dict[nn.Module, Tensor]:
        """A value for each posterior. A seed gives the same one on every device."""
        values: dict[nn.Module, Tensor] = {}
        source: Any = None if seed is None else np.random.default_rng(seed)
        if self.gaussians:
            flat = self.mean
            if not mean and source:
                flat = flat + self.sd * flat.new_tensor(source.standard_normal(len(flat)))
            elif not mean:
                flat = torch.addcmul(flat, self.sd, torch.randn_like(flat))
            for part, value in zip(self.gaussians, flat.split(self.sizes)):
                values[part] = value.view_as(part.mean)
        if self.betas:
            if mean:
                weights = _beta(self.counts).mean
            elif source:
                weights = self.counts.new_tensor(source.beta(*self.counts.T.tolist()))
            else:
                weights = _beta(self.counts).rsample()
            values.update(zip(self.betas, weights.unbind()))
        return values

    def kl(self) -> Tensor:
        """KL(posterior ‖ prior), summed over every weight (Eq. 29, 53)."""
        total: Any = 0
        if self.gaussians:
            log_prior = torch.cat([part.log_prior_sd for part in self.gaussians])
            log_prior = log_prior.index_select(0, _owners(self.sizes, log_prior.device))
            offset = self.mean - torch.cat([part.prior_mean for part in self.gaussians])
            ratio = (offset * offset + self.sd * self.sd) * (-2 * log_prior).exp()
            total = (log_prior - self.log_sd + 0.5 * (ratio - 1)).sum()
        if self.betas:
            own, prior = self.counts, torch.stack([part.prior for part in self.betas])
            expected_log = own.digamma() - own.sum(1, keepdim=True).digamma()
            total = total + (prior.lgamma() - own.lgamma() + (own - prior) * expected_log).sum()
            total = total + (own.sum(1).lgamma() - prior.sum(1).lgamma()).sum()
        return total


@contextmanager
def fixed(values: Mapping[nn.Module, Tensor]) -> Iterator[None]:
    """Inside the block, each of these posteriors gives its value and does not sample."""
    token = _drawn.set({**(_drawn.get() or {}), **values})
    try:
        yield
    finally:
        _drawn.reset(token)


@contextmanager
def draw(module: nn.Module, seed: int | None = None, mean: bool = False) -> Iterator[Joint]:
    """Fix one sample of all the module's weights, or their means, inside the block.

    Parameters
    ----------
    seed
        Gives the same sample every time, and on every device.
    mean
        Whether to take the posterior means in place of a sample.

    Examples
    --------
    >>> weights = GaussianPosterior(torch.zeros(3))
    >>> with draw(weights, seed=0):
    ...     torch.equal(weights(), weights())
    True
    """
    joint = Joint(module)
    with fixed(joint.sample(seed, mean)):
        yield joint


def kl_divergence(module: nn.Module) -> Tensor:
    """KL(posterior ‖ prior) of every Bayesian weight in ``module``."""
    return Joint(module).kl()
