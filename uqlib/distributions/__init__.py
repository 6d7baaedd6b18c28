"""Predictive distributions, and their calibration.

A predictive distribution describes the target of each row, in the target's unit, with NumPy arrays.
An estimator's ``predict_distribution`` returns one. In the shapes below, n is the number of rows.

Calibration works with *scores*. A row's score says where its target fell in its predicted
distribution, written as a standard normal quantile: 0 at the median, and 1.645 at the 95% quantile.
For a Gaussian, the score is the error divided by the standard deviation.

Parameters
----------
base
    The distribution that this one wraps.
distribution
    The predictive distribution of some rows.
y
    The targets of those rows.
levels
    Quantile levels, each strictly between 0 and 1: 0.5 is the median.
coverage
    The share of targets that a prediction interval should contain, such as 0.9.
gamma
    The centre γ of the normal-inverse-gamma prior, which is the prediction.
nu
    The evidence ν for that centre. More evidence means less epistemic uncertainty.
alpha
    The shape α of the inverse gamma prior on the noise.
beta
    The scale β of the inverse gamma prior on the noise.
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
