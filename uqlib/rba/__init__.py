"""Residual Bayesian Attention (Chen, Guan and Azzam 2025), reconstructed from the paper's prose.

Equation numbers are the paper's. Every layer is an ordinary PyTorch module whose weights have a
posterior distribution, and each call draws new weights from it, even after ``.eval()``. Inside
``with draw(...)`` the layers keep one sample, or the posterior mean. Many layers also have a
``moments`` method, which takes the mean and variance of the inputs, and returns those of the
outputs without sampling.

The inputs may have any leading axes. In half precision, attention's scores, the KL divergence and
``moments`` are still computed in float32, and the last two are returned in float32.

Parameters
----------
x
    The inputs, with the rows first.
mean
    The mean of each input.
variance
    The variance of each input. The inputs are taken as independent.
key_padding_mask
    Which tokens are padding, (..., tokens). As in ``torch.nn``, ``True`` marks padding, and a mask
    of floats is added to the attention scores, with −∞ for padding. The values of padded tokens are
    never read, and the outputs there mean nothing. They are finite, even in a sequence that is all
    padding.
is_causal
    Whether each token attends only to itself and the earlier ones. No other mask is needed.
skip
    The (mean, variance) of the input to a residual connection.
branch
    What a residual connection adds to its input: a tensor or, for ``moments``, its (mean,
    variance).
n_inputs
    The size of the input's last axis.
n_hidden
    The number of hidden units.
n_outputs
    The size of the output's last axis.
width
    The number of features in a token.
n_heads
    The number of attention heads.
sd
    The standard deviation with which each weight's posterior starts.
attention
    Whether a block has its attention layer.
feedforward
    Whether a block has its feed-forward layer.
covariance
    Whether the network has its noise network, Gaussian process and global scale.
rank
    The number of features on which the Gaussian process is built.
n_targets
    The number of targets.
independent
    Whether the targets are taken as independent, so that their covariance K_task is diagonal.
independent_targets
    Whether the Gaussian process takes the targets as independent, so that their covariance K_task
    is diagonal.
module
    Any module that contains Bayesian layers.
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
from .network import MOST_TOKENS, HeadedRBA, RBANetwork, Tokenizer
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
    "HeadedRBA",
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
