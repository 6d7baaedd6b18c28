"""A resumable grid of recorded runs, and its comparison with a paper."""

from .display import say, score_card
from .grid import FailedRunsError, Lab, StaleRecordsError, checkpoint
from .verdicts import compare, paired_difference, reported, side_by_side, verdict

__all__ = [
    "FailedRunsError",
    "Lab",
    "StaleRecordsError",
    "checkpoint",
    "compare",
    "paired_difference",
    "reported",
    "say",
    "score_card",
    "side_by_side",
    "verdict",
]
