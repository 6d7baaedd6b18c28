"""Predictive distributions: one per row, in NumPy, in the target's unit."""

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
