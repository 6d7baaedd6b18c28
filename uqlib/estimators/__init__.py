"""The scikit-learn face: tables in, the target's unit out."""

from .base import Regressor, load
from .gaussian_process import GaussianProcessRegressor
from .interval import IntervalRegressor
from .many import fit_many
from .mlp import (
    DeepEnsembleRegressor,
    EvidentialQuantileRegressor,
    EvidentialRegressor,
    MCDropoutRegressor,
)
from .pixels import map_pixels, predict_pixels
from .rba import RBARegressor
from .variational import BayesianRegressor

__all__ = [
    "BayesianRegressor",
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
    "map_pixels",
    "predict_pixels",
]
