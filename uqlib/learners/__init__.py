"""Rows in, a distribution out. A learner knows nothing of column names, units or files."""

from .base import Job, Learner, Predictor, Rows, Team
from .crossfit import CrossFitted
from .forest import Forest
from .linear import Ridge
from .mlp import MLP

__all__ = ["MLP", "CrossFitted", "Forest", "Job", "Learner", "Predictor", "Ridge", "Rows", "Team"]
