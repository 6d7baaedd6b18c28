"""Predictive distributions: one per row, in NumPy, in the target's unit.

Parameters
----------
base
    The distribution that this one wraps.
distribution, y
    The prediction for some rows, and their targets.
levels
    Increasing, and strictly between 0 and 1.
gamma, nu
    The prior's centre γ, and the evidence for it, ν.
alpha, beta
    The shape α and the scale β of the prior on the noise.
"""

from .adaptive import Adaptive
from .base import LEVELS, Predictive, Uncertainty, check_levels
from .bounded import Bounded, Support
from .composed import Blend, Transformed
from .conformal import Calibrated, Conformal, conformal_rank, conformal_scores
from .gaussian import GaussianMixture, Normal
from .quantiles import EvidentialQuantiles, LaplaceQuantiles, QuantileGrid
from .sides import EachSide, TwoSided
from .student import NormalInverseGamma

__all__ = [
    "LEVELS",
    "Adaptive",
    "Blend",
    "Bounded",
    "Calibrated",
    "Conformal",
    "EachSide",
    "EvidentialQuantiles",
    "GaussianMixture",
    "LaplaceQuantiles",
    "Normal",
    "NormalInverseGamma",
    "Predictive",
    "QuantileGrid",
    "Support",
    "Transformed",
    "TwoSided",
    "Uncertainty",
    "check_levels",
    "conformal_rank",
    "conformal_scores",
]
