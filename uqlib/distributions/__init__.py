"""Predictive distributions and their calibration: one per row, in NumPy, in the target's unit.

Parameters
----------
base
    The distribution that this one wraps.
distribution
    The prediction for some rows.
y
    The targets of those rows.
levels
    Strictly between 0 and 1.
coverage
    The share of targets that an interval should cover, such as 0.9.
gamma
    The prior's centre γ.
nu
    The evidence ν for that centre.
alpha
    The shape α of the prior on the noise.
beta
    The scale β of the prior on the noise.
"""

from .adaptive import Adaptive
from .base import LEVELS, Predictive, Uncertainty, check_levels
from .conformal import Calibrated, Calibrator, Conformal, EachSide
from .gaussian import GaussianMixture, Normal
from .quantiles import EvidentialQuantiles, LaplaceQuantiles, QuantileGrid
from .scores import conformal_rank, conformal_scores, signed_scores
from .student import NormalInverseGamma

__all__ = [
    "LEVELS",
    "Adaptive",
    "Calibrated",
    "Calibrator",
    "Conformal",
    "EachSide",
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
    "signed_scores",
]
