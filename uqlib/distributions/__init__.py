"""Predictive distributions: one per row, in NumPy, in the target's unit."""

from .base import LEVELS, Predictive, Uncertainty, check_levels
from .composed import Blend, Transformed
from .conformal import Calibrated, Conformal, conformal_rank, conformal_scores
from .gaussian import GaussianMixture, Normal
from .quantiles import EvidentialQuantiles, LaplaceQuantiles, QuantileGrid
from .student import NormalInverseGamma

__all__ = [
    "LEVELS",
    "Blend",
    "Calibrated",
    "Conformal",
    "EvidentialQuantiles",
    "GaussianMixture",
    "LaplaceQuantiles",
    "Normal",
    "NormalInverseGamma",
    "Predictive",
    "QuantileGrid",
    "Transformed",
    "Uncertainty",
    "check_levels",
    "conformal_rank",
    "conformal_scores",
]
