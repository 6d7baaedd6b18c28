"""Predictive distributions: one per row, in NumPy, in the target's unit."""

from .base import LEVELS, Predictive, Uncertainty, check_levels
from .conformal import Calibrated, conformal_rank, conformal_scores
from .gaussian import GaussianMixture, Normal
from .quantiles import EvidentialQuantiles, LaplaceQuantiles, QuantileGrid
from .student import NormalInverseGamma

__all__ = [
    "LEVELS",
    "Calibrated",
    "EvidentialQuantiles",
    "GaussianMixture",
    "LaplaceQuantiles",
    "Normal",
    "NormalInverseGamma",
    "Predictive",
    "QuantileGrid",
    "Uncertainty",
    "check_levels",
    "conformal_rank",
    "conformal_scores",
]
