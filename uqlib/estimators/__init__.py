"""The scikit-learn face: tables in, the target's unit out."""

from .base import Regressor, load
from .gaussian_process import GaussianProcessRegressor
from .interval import CrossFitRegressor, IntervalRegressor
from .many import fit_many
from .mlp import (
    DeepEnsembleRegressor,
    EvidentialQuantileRegressor,
    EvidentialRegressor,
    MCDropoutRegressor,
)
from .pixels import predict_pixels
from .rba import RBARegressor
from .variational import BayesianRegressor

__all__ = [
    "BayesianRegressor",
    "CrossFitRegressor",
    "DeepEnsembleRegressor",
    "EvidentialQuantileRegressor",
    "EvidentialRegressor",
    "GaussianProcessRegressor",
    "IntervalRegressor",
    "MCDropoutRegressor",
    "RBARegressor",
    "Regressor",
    "fit_many",
    "load",
    "predict_pixels",
]
