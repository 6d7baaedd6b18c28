"""Rows in, a distribution out. A learner knows nothing of column names, units or files.

Parameters
----------
rows
    The standardised :class:`Rows` to learn from.
seed
    Fixes every random choice.
x
    Standardised inputs, (rows, inputs).
fraction
    The share of rows to validate on.
most
    A cap on the number of rows.
jobs
    The fits to make, each a :class:`Job`.

Examples
--------
>>> import numpy as np
>>> x = np.random.default_rng(0).normal(size=(100, 2)).astype("float32")
>>> Ridge().fit(Rows(x, x[:, 0] + x[:, 1] ** 2), seed=0).predict(x).interval(0.9).shape
(100, 2)
"""

from .base import Job, Learner, Predictor, Rows, Team
from .crossfit import CrossFitted
from .forest import Forest
from .linear import Ridge
from .mlp import MLP

__all__ = ["MLP", "CrossFitted", "Forest", "Job", "Learner", "Predictor", "Ridge", "Rows", "Team"]
