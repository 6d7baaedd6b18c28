"""A resumable grid of recorded runs, and its comparison with a paper."""

from .agreement import authors_runs, judge
from .claims import Estimate, all_of, any_of, difference, estimate, lead, ranking, ratio
from .colab import on_drive
from .contrasts import contrast, in_words, paired_difference, spreads
from .display import Claim, agreement_table, say, score_card, show_code
from .figures import show_figure, show_slider
from .grid import FailedRunsError, Lab, checkpoint
from .probes import StaleRecordsError
from .verdicts import compare, holds, reported, side_by_side, tally, verdict

__all__ = [
    "Claim",
    "Estimate",
    "FailedRunsError",
    "Lab",
    "StaleRecordsError",
    "agreement_table",
    "all_of",
    "any_of",
    "authors_runs",
    "checkpoint",
    "compare",
    "contrast",
    "difference",
    "estimate",
    "holds",
    "in_words",
    "judge",
    "lead",
    "on_drive",
    "paired_difference",
    "ranking",
    "ratio",
    "reported",
    "say",
    "score_card",
    "show_code",
    "show_figure",
    "show_slider",
    "side_by_side",
    "spreads",
    "tally",
    "verdict",
]
