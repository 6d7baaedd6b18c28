"""Prediction intervals for regression, with aleatoric and epistemic uncertainty."""

from importlib.metadata import version

from . import datasets, learners, losses, metrics, networks, rba, targets, training
from .estimators import (
    BayesianRegressor,
    CrossFitRegressor,
    DeepEnsembleRegressor,
    EvidentialQuantileRegressor,
    EvidentialRegressor,
    GaussianProcessRegressor,
    IntervalRegressor,
    MCDropoutRegressor,
    RBARegressor,
    fit_many,
    load,
)
from .learners.pixels import map_pixels, predict_pixels
from .tables import UnfamiliarRowsWarning, read_table

__version__ = version("uqlib")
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
    "UnfamiliarRowsWarning",
    "datasets",
    "fit_many",
    "learners",
    "load",
    "losses",
    "map_pixels",
    "metrics",
    "networks",
    "predict_pixels",
    "rba",
    "read_table",
    "targets",
    "training",
]
