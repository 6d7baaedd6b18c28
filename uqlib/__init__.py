"""Prediction intervals for regression, with aleatoric and epistemic uncertainty."""

from importlib.metadata import version

from . import datasets, losses, metrics, networks, rba, training
from .datasets import read_table
from .estimators import (
    BayesianRegressor,
    DeepEnsembleRegressor,
    EvidentialQuantileRegressor,
    EvidentialRegressor,
    GaussianProcessRegressor,
    IntervalRegressor,
    MCDropoutRegressor,
    RBARegressor,
    fit_many,
    load,
    map_pixels,
    predict_pixels,
)

__version__ = version("uqlib")
__all__ = [
    "BayesianRegressor",
    "DeepEnsembleRegressor",
    "EvidentialQuantileRegressor",
    "EvidentialRegressor",
    "GaussianProcessRegressor",
    "IntervalRegressor",
    "MCDropoutRegressor",
    "RBARegressor",
    "datasets",
    "fit_many",
    "load",
    "losses",
    "map_pixels",
    "metrics",
    "networks",
    "predict_pixels",
    "rba",
    "read_table",
    "training",
]
