"""Prediction intervals for regression, with aleatoric and epistemic uncertainty."""

from importlib import import_module
from importlib.metadata import version
from types import ModuleType

from . import datasets, learners, losses, metrics, networks, rba, scorers, targets, training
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
from .evaluation import evaluate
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
    "evaluate",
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
    "scorers",
    "targets",
    "training",
]


def __getattr__(name: str) -> ModuleType:
    """``plots`` needs matplotlib, which is optional and slow to import, so it waits to be used."""
    if name in ("plots", "runs"):
        return import_module(f".{name}", __name__)
    raise AttributeError(f"module 'uqlib' has no attribute {name!r}")
