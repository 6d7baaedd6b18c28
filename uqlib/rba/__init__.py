"""Residual Bayesian Attention (Chen, Guan and Azzam 2025), reconstructed from the paper's prose.

Equation numbers are the paper's. Every layer is an ordinary module, and samples its weights on
each call; :func:`draw` fixes one sample, or the posterior mean, for a block of code.

Layers take any leading axes. In half precision, attention's scores, the KL and ``moments`` are
still computed in float32, and the last two are returned in it.

Parameters
----------
x
    The inputs, with the rows first.
mean
    The mean of each input.
variance
    The variance of each input. The inputs are taken as independent.
key_padding_mask
    (..., tokens). As in ``torch.nn``, ``True`` marks padding, and a mask of floats is added to the
    scores, with −∞ for padding. What the padding holds is never read, so the outputs at padded
    tokens mean nothing. They are finite, even in a sequence that is all padding.
is_causal
    Whether each token attends only to itself and the earlier ones. No other mask is needed.
skip
    The (mean, variance) of a residual sum's input.
branch
    The term that a residual sum adds: its value or, for moments, its (mean, variance).
n_inputs
    The size of the input's last axis.
n_hidden
    The number of hidden units.
n_outputs
    The size of the output's last axis.
width
    The size of a token.
n_heads
    The number of attention heads.
sd
    The spread with which each weight's posterior starts.
attention
    Whether a block has its attention layer.
feedforward
    Whether a block has its feed-forward layer.
covariance
    Whether the network has its noise network, Gaussian process and global scale.
rank
    The number of features.
n_targets
    The number of targets.
independent
    Whether K_task is diagonal.
independent_targets
    Whether the process takes the targets as independent, with a diagonal K_task.
module
    Any module that holds Bayesian layers.
"""

from .attention import BetaResidual, RBFAttention, ResidualBlock
from .covariance import (
    FeatureProcess,
    GlobalScale,
    VariationalProcess,
    diagnostics,
    multitask_covariance,
    repair,
)
from .feedforward import (
    BayesianFeedForward,
    BayesianLayerNorm,
    BayesianLinear,
    gelu_derivative,
    gelu_moments,
    residual_moments,
)
from .jacobian import jacobian_covariance, jacobian_variance
from .network import MOST_TOKENS, RBANetwork, Tokenizer
from .posterior import BetaPosterior, GaussianPosterior, draw, kl_divergence

__all__ = [
    "MOST_TOKENS",
    "BayesianFeedForward",
    "BayesianLayerNorm",
    "BayesianLinear",
    "BetaPosterior",
    "BetaResidual",
    "FeatureProcess",
    "GaussianPosterior",
    "GlobalScale",
    "RBANetwork",
    "RBFAttention",
    "ResidualBlock",
    "Tokenizer",
    "VariationalProcess",
    "diagnostics",
    "draw",
    "gelu_derivative",
    "gelu_moments",
    "jacobian_covariance",
    "jacobian_variance",
    "kl_divergence",
    "multitask_covariance",
    "repair",
    "residual_moments",
]
