"""Prediction intervals for regression, with aleatoric and epistemic uncertainty.

Start with :class:`IntervalRegressor`, and check it on test rows with :func:`evaluate`.

``import uqlib`` loads the two papers' losses, layers and metrics. The estimators and the book's
tools need pandas and scikit-learn, so they are loaded only when you first use them.
"""

from importlib.metadata import version
from typing import TYPE_CHECKING

from . import _compat, distributions, losses, metrics, networks, rba, training

if TYPE_CHECKING:  # for editors and mypy: at run time, _compat.py finds these
    from .experiments import datasets, epistemic, runs
    from .experiments import plots as plots  # not in __all__, since matplotlib is optional
    from .experiments.pixels import map_pixels, predict_pixels
    from .tabular import estimators, learners, scorers, tables, targets
    from .tabular.estimators import (
        BayesianRegressor,
        CrossFitRegressor,
        DeepEnsembleRegressor,
        EvidentialQuantileRegressor,
        EvidentialRegressor,
        GaussianProcessRegressor,
        IntervalRegressor,
        MCDropoutRegressor,
        PrefitRegressor,
        RBARegressor,
        fit_many,
        load,
    )
    from .tabular.evaluation import evaluate
    from .tabular.tables import UnfamiliarRowsWarning, read_table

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
    "PrefitRegressor",
    "RBARegressor",
    "UnfamiliarRowsWarning",
    "datasets",
    "distributions",
    "epistemic",
    "estimators",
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
    "runs",
    "scorers",
    "tables",
    "targets",
    "training",
]

_compat.install()


def __dir__() -> list[str]:
    return [*__all__, "plots"]
