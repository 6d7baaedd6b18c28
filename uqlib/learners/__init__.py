"""Rows in, a distribution out. A learner knows nothing of column names, units or files."""

from .base import Job, Learner, Predictor, Rows, Team
from .crossfit import CrossFitted
from .mlp import MLP

__all__ = ["MLP", "CrossFitted", "Job", "Learner", "Predictor", "Rows", "Team"]
