"""The Bayesian feed-forward layer, Eq. 1–33.

There are two ways through each layer. Calling it samples its weights. ``moments`` takes the mean
and variance of independent inputs, and gives those of the outputs without sampling.

Parameters
----------
z
    Where to take the derivative.
eps
    Added to the variance, so that it is never 0.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..losses import widened
from ..networks.precision import without_autocast
from .posterior import GaussianPosterior

Moments = tuple[Tensor, Tensor]


def gelu_derivative(z: Tensor) -> Tensor:
    """GELU′(z) = Φ(z) + z φ(z) (Eq. 12)."""
    return torch.special.ndtr(z) + z * torch.exp(-0.5 * z * z) / math.sqrt(2 * math.pi)


def gelu_moments(mean: Tensor, variance: Tensor) -> Moments:
    """The delta method: g(m) and g′(m)² v (Eq. 11, 13, 14, 18–20). It needs a small v."""
    return F.gelu(mean), gelu_derivative(mean).square() * variance


def residual_moments(skip: Moments, branch: Moments) -> Moments:
    """Means and variances add (Eq. 24). This drops the covariance of a branch with its input."""
    return skip[0] + branch[0], skip[1] + branch[1]


class BayesianLinear(nn.Module):
    """x W + b, with Gaussian posteriors over W and b that start with the spread ``sd``.

    >>> layer = BayesianLinear(3, 2)
    >>> mean, variance = layer.moments(torch.ones(5, 3), torch.zeros(5, 3))
    >>> layer(torch.ones(5, 3)).shape == mean.shape == variance.shape
    True
    """

    def __init__(self, n_inputs: int, n_outputs: int, sd: float = 0.003):
        super().__init__()
        limit = n_inputs**-0.5
        self.weight = GaussianPosterior(
            torch.empty(n_outputs, n_inputs).uniform_(-limit, limit), sd
        )
        self.bias = GaussianPosterior(torch.empty(n_outputs).uniform_(-limit, limit), sd)

    def forward(self, x: Tensor) -> Tensor:
        return F.linear(x, self.weight(), self.bias())

    def moments(self, mean: Tensor, variance: Tensor) -> Moments:
        """m M + μ_b, and v (M² + S²) + m² S² + σ_b² (Eq. 15–17, 21–23)."""
        mean, weight_mean = widened(mean), widened(self.weight.mean)
        weight_variance = self.weight.variance
        with without_autocast(mean.device.type):
            from_weights = F.linear(mean.square(), weight_variance, self.bias.variance)
            from_inputs = F.linear(widened(variance), weight_mean.square() + weight_variance)
            return F.linear(mean, weight_mean, widened(self.bias.mean)), from_inputs + from_weights


class BayesianFeedForward(nn.Module):
    """Two Bayesian linear layers with a GELU (Eq. 10) between them.

    Parameters
    ----------
    n_outputs
        By default, as many as the inputs.
    approximate
        ``"tanh"`` takes the paper's tanh form of the GELU when sampling.
    """

    def __init__(
        self,
        n_inputs: int,
        n_hidden: int,
        n_outputs: int | None = None,
        sd: float = 0.003,
        approximate: str = "none",
    ):
        super().__init__()
        self.first = BayesianLinear(n_inputs, n_hidden, sd)
        self.second = BayesianLinear(n_hidden, n_outputs or n_inputs, sd)
        self.approximate = approximate

    def forward(self, x: Tensor) -> Tensor:
        return self.second(F.gelu(self.first(x), approximate=self.approximate))

    def moments(self, mean: Tensor, variance: Tensor) -> Moments:
        """Eq. 15–23. The second layer takes the hidden units as independent, which they are not."""
        return self.second.moments(*gelu_moments(*self.first.moments(mean, variance)))


class BayesianLayerNorm(nn.Module):
    """LayerNorm over the last axis, with posteriors over its gain and bias (Eq. 25, 48, 49)."""

    def __init__(self, width: int, sd: float = 0.003, eps: float = 1e-5):
        super().__init__()
        self.gain = GaussianPosterior(torch.ones(width), sd, prior_mean=1.0)
        self.bias = GaussianPosterior(torch.zeros(width), sd)
        self.eps = eps

    def forward(self, x: Tensor) -> Tensor:
        return F.layer_norm(x, x.shape[-1:], self.gain(), self.bias(), self.eps)

    def moments(self, mean: Tensor, variance: Tensor) -> Moments:
        """Eq. 26, with the normaliser fixed at D = var(m) + mean(v) + ε across the features."""
        mean, variance = widened(mean), widened(variance)
        across_features = mean.var(-1, correction=0, keepdim=True)
        normaliser = across_features + variance.mean(-1, keepdim=True) + self.eps
        normalised = (mean - mean.mean(-1, keepdim=True)) / normaliser.sqrt()
        gain, bias = self.gain, self.bias
        from_inputs = (widened(gain.mean).square() + gain.variance) * variance / normaliser
        from_weights = gain.variance * normalised.square() + bias.variance
        return gain.mean * normalised + bias.mean, from_inputs + from_weights
