"""A resumable grid of recorded runs, and its comparison with a paper."""

from .colab import on_drive
from .contrasts import contrast, in_words, paired_difference, spreads
from .display import say, score_card, show_code
from .grid import FailedRunsError, Lab, StaleRecordsError, checkpoint
from .verdicts import compare, holds, reported, side_by_side, tally, verdict

__all__ = [
    "FailedRunsError",
    "Lab",
    "StaleRecordsError",
    "checkpoint",
    "compare",
    "contrast",
    "holds",
    "in_words",
    "on_drive",
    "paired_difference",
    "reported",
    "say",
    "score_card",
    "show_code",
    "side_by_side",
    "spreads",
    "tally",
    "verdict",
]
