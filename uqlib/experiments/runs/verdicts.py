"""The papers' numbers, and a lenient comparison with them.

The book's verdicts come from :func:`judge`, which noisy runs cannot pass.

Parameters
----------
paper
    ``"deqr"`` or ``"rba"``.
item
    One or more figures or tables, such as ``"Table 2"``.
runs
    A row for each run, with the columns ``dataset`` and ``method`` and one for each metric.
not_comparable
    Maps a metric to what differs: the data, the definition or the hardware.
ours
    One result for each of our runs.
claim
    A row of :func:`reported`.
comparison
    A table from :func:`compare`. :func:`tally` also takes one from :func:`judge`.
deviations
    How many standard deviations follow the ±.
*parts
    Whether each part of a claim came true.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

#: The columns that tell one of a paper's numbers from another.
KEYS = ["item", "dataset", "method", "metric"]
HIGHER_IS_BETTER = ("r2", "correlation")
_BEST_AT = {"residual_mean": 0.0, "residual_slope": 0.0, "picp": 0.95}
#: A figure that is printed with no ± or range is reproduced within this share of it.
_DEFAULT_BAND = 0.05


def reported(paper: str | None = None, item: str | Sequence[str] | None = None) -> pd.DataFrame:
    """The numbers that the papers report. ``rounding`` is half of the last printed digit.

    >>> len(reported("deqr", "Table 1"))
    64
    """
    table = pd.read_csv(Path(__file__).with_name("reported.csv"), dtype=str)
    numbers = ["value", "plus_minus", "low", "high"]
    with_band = table["value"] + (" ± " + table["plus_minus"]).fillna("")
    table["printed"] = with_band.fillna(table["low"] + " to " + table["high"])
    # Trailing zeros may be lost from either of a pair, so the longer one tells the precision.
    decimals = table[numbers].apply(lambda text: text.str.partition(".")[2].str.len())
    table["rounding"] = 0.5 * 10.0 ** -decimals.max(axis=1)
    table[numbers] = table[numbers].astype(float)
    for column, wanted in (("paper", paper), ("item", item)):
        if wanted is not None:
            table = table[table[column].isin(np.atleast_1d(wanted))]
    if table.empty:
        raise ValueError(f"No numbers are reported for {paper!r}, {item!r}. See reported().")
    return table.reset_index(drop=True)


def measured(
    runs: pd.DataFrame, paper: str, item: str | Sequence[str]
) -> list[tuple[dict, pd.Series]]:
    """Each reported number that ``runs`` measured, with our results for it."""
    pairs = []
    for claim in reported(paper, item).to_dict("records"):
        ours = runs[(runs["dataset"] == claim["dataset"]) & (runs["method"] == claim["method"])]
        if len(ours) and claim["metric"] in ours:
            pairs.append((claim, ours[claim["metric"]]))
    if not pairs:
        raise ValueError(f"No run matches {item}. Name data sets and methods as reported() does.")
    return pairs


def printed_range(claim: Mapping, default_share: float = 0) -> tuple[float, float]:
    """The middle and half-width of the values that a printed figure, ± or range allows.

    A figure alone allows its rounding, and ``default_share`` of itself.
    """
    middle, half = claim["value"], claim["plus_minus"]
    if np.isnan(middle):
        middle, half = (claim["high"] + claim["low"]) / 2, (claim["high"] - claim["low"]) / 2
    elif np.isnan(half):
        half = default_share * abs(middle)
    return middle, half + claim["rounding"]


def _band(runs: np.ndarray, claim: Mapping) -> tuple[float, float]:
    """The middle and half-width of the means that count as reproducing a claim."""
    middle, half = printed_range(claim, _DEFAULT_BAND)
    return middle, half + (2 * stats.sem(runs) if runs.size > 1 else 0)


def verdict(ours: ArrayLike, claim: Mapping) -> str:
    """``"reproduced"``, ``"better"`` or ``"worse"``, for our runs and a row of :func:`reported`.

    Reproduced means that our mean lies within the paper's ± band or range (5% of its value if it
    gives neither), widened by its rounding and by twice our standard error.
    """
    runs = np.asarray(ours, float)
    if not runs.size or not np.isfinite(runs).all():
        raise ValueError(f"A verdict on {claim['metric']} needs finite results, and got {runs}.")
    mean = runs.mean()
    theirs, half = _band(runs, claim)
    if abs(mean - theirs) <= half:
        return "reproduced"
    if (best := _BEST_AT.get(claim["metric"])) is not None:
        return "better" if abs(mean - best) < abs(theirs - best) else "worse"
    return "better" if (mean > theirs) == (claim["metric"] in HIGHER_IS_BETTER) else "worse"


def compare(
    runs: pd.DataFrame,
    paper: str,
    item: str | Sequence[str],
    not_comparable: Mapping[str, str] | None = None,
) -> pd.DataFrame:
    """One row for each reported number that ``runs`` measured, with ours and the verdict.

    ``distance`` is from the paper's figure to our mean, where ±1 is the edge of "reproduced".
    """
    rows = []
    for claim, ours in measured(runs, paper, item):
        reason = (not_comparable or {}).get(claim["metric"])
        middle, half = _band(ours.to_numpy(float), claim)
        rows.append(
            {
                **{key: claim[key] for key in KEYS},
                "paper": claim["printed"],
                "value": claim["value"],
                "mean": ours.mean(),
                "sd": ours.std(),
                "runs": len(ours),
                "distance": (ours.mean() - middle) / half,
                "verdict": f"not comparable: {reason}" if reason else verdict(ours, claim),
            }
        )
    return pd.DataFrame(rows)


def tally(comparison: pd.DataFrame) -> str:
    """A comparison's verdicts, counted.

    >>> tally(pd.DataFrame({"verdict": ["better", "not comparable: other data", "better"]}))
    '2 better, 1 not comparable'
    """
    counts = comparison["verdict"].str.partition(":")[0].value_counts()
    order = ("agrees", "differs", "undecided", "reproduced", "better", "worse", "not comparable")
    return ", ".join(
        f"{counts[word]} {word.removesuffix('s') if counts[word] > 1 else word}"
        for word in order
        if word in counts
    )


def holds(*parts: object) -> str:
    """The verdict on a claim in words, from whether each of its parts came true.

    >>> holds(True, True), holds(True, False), holds(False)
    ('reproduced', 'partly reproduced', 'not reproduced')
    """
    return "reproduced" if all(parts) else "partly reproduced" if any(parts) else "not reproduced"


def _significant(value: float, digits: int) -> str:
    return f"{value:.0f}" if abs(value) >= 10 ** (digits - 1) else f"{value:#.{digits}g}"


def side_by_side(comparison: pd.DataFrame, deviations: float = 2) -> pd.DataFrame:
    """To read: the paper's figure, our mean ± so many standard deviations, and the verdict."""
    ours = [
        _significant(mean, 3) + ("" if np.isnan(sd) else f" ± {_significant(deviations * sd, 2)}")
        for mean, sd in zip(comparison["mean"], comparison["sd"])
    ]
    varying = [key for key in KEYS[1:] if comparison[key].nunique() > 1] or ["metric"]
    return comparison.assign(ours=ours).set_index(varying)[["paper", "ours", "runs", "verdict"]]
