"""The scikit-learn face: tables in, the target's unit out."""

from .base import Regressor, load
from .many import fit_many
from .mlp import (
    DeepEnsembleRegressor,
    EvidentialQuantileRegressor,
    EvidentialRegressor,
    MCDropoutRegressor,
)

__all__ = [
    "DeepEnsembleRegressor",
    "EvidentialQuantileRegressor",
    "EvidentialRegressor",
    "MCDropoutRegressor",
    "Regressor",
    "fit_many",
    "load",
]
