"""Prediction intervals for regression, with aleatoric and epistemic uncertainty."""

from importlib.metadata import version

from . import datasets, losses, metrics
from .estimators import (
    DeepEnsembleRegressor,
    EvidentialQuantileRegressor,
    EvidentialRegressor,
    MCDropoutRegressor,
    fit_many,
    load,
)

__version__ = version("uqlib")
__all__ = [
    "DeepEnsembleRegressor",
    "EvidentialQuantileRegressor",
    "EvidentialRegressor",
    "MCDropoutRegressor",
    "datasets",
    "fit_many",
    "load",
    "losses",
    "metrics",
]
