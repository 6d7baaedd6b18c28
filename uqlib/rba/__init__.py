"""Residual Bayesian Attention (Chen, Guan and Azzam 2025), reconstructed from the paper's prose.

Equation numbers are the paper's. Every layer is an ordinary module, and samples its weights on
each call; :func:`draw` fixes one sample, or the posterior mean, for a block of code.

Parameters
----------
x
    The inputs, with the rows first.
mean, variance
    Those of each input, which are taken as independent.
skip, branch
    The (mean, variance) of a residual sum's two terms.
n_inputs, n_hidden, n_outputs
    The size of the last axis there.
width
    The size of a token.
n_heads
    The number of attention heads.
sd
    The spread with which each weight's posterior starts.
attention, feedforward, covariance
    ``False`` leaves that part out.
rank
    The number of features.
n_targets
    The number of targets.
independent, independent_targets
    Whether K_task is diagonal.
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
