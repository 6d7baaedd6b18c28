"""A resumable grid of recorded runs, and its comparison with a paper."""

from .display import say
from .grid import FailedRunsError, Lab, StaleRecordsError
from .verdicts import compare, paired_difference, reported, side_by_side, verdict

__all__ = [
    "FailedRunsError",
    "Lab",
    "StaleRecordsError",
    "compare",
    "paired_difference",
    "reported",
    "say",
    "side_by_side",
    "verdict",
]
