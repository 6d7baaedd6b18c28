"""Prediction intervals for regression, with aleatoric and epistemic uncertainty."""

from importlib.metadata import version

from . import datasets, losses, metrics, rba
from .datasets import read_table
from .estimators import (
    BayesianRegressor,
    DeepEnsembleRegressor,
    EvidentialQuantileRegressor,
    EvidentialRegressor,
    GaussianProcessRegressor,
    MCDropoutRegressor,
    RBARegressor,
    fit_many,
    load,
)

__version__ = version("uqlib")
__all__ = [
    "BayesianRegressor",
    "DeepEnsembleRegressor",
    "EvidentialQuantileRegressor",
    "EvidentialRegressor",
    "GaussianProcessRegressor",
    "MCDropoutRegressor",
    "RBARegressor",
    "datasets",
    "fit_many",
    "load",
    "losses",
    "metrics",
    "rba",
    "read_table",
]
