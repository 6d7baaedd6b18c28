"""A report on a fitted model, from rows that it has not seen.

>>> from uqlib import GaussianProcessRegressor
>>> X = np.linspace(0, 1, 60)[:, None]
>>> model = GaussianProcessRegressor(n_steps=3).fit(X[::2], X[::2, 0])
>>> evaluate(model, X[1::2], X[1::2, 0]).table.loc["overall", "rows"].item()
30
"""

import html
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from uqlib.distributions import Predictive
from uqlib.distributions.base import Array, interval_levels

from .bounds import Support
from .scorers import _interval_scores, _observed
from .tables import as_table
from .tables.containers import check_order

__all__ = ["Evaluation", "MOST_GROUPS", "evaluate"]

#: A column with more values than this is cut into fifths, or its rarest labels are joined.
MOST_GROUPS = 12
#: A gap counts as a problem from this many standard errors, since many are looked at.
_CLEAR = 3


@dataclass(repr=False)
class Evaluation:
    """What :func:`evaluate` found. Each "low" and "high" is an end of a 95% interval."""

    table: pd.DataFrame  #: coverage and scores: overall, by group, and by size of prediction
    checks: pd.DataFrame  #: what the whole distribution predicts, beside what happened
    problems: list[str]  #: the clear failures among those, in words
    coverage: float  #: the promise

    def _shown(self) -> list[pd.DataFrame]:
        own = self.table
        ends = own[["coverage", "coverage low", "coverage high"]].to_numpy()
        scores = own[["interval score", "score low", "score high"]].to_numpy()
        table = {
            "rows": own["rows"],
            "coverage": ["{:.0%} [{:.0%}, {:.0%}]".format(*row) for row in ends],
            "interval score": ["{} [{}, {}]".format(*map(_digits, row)) for row in scores],
            "without inputs": own["baseline score"].map(_digits),
        }
        checks = self.checks[["model", "reference", "against"]]
        checks = checks.assign(**{key: checks[key].map(_digits) for key in ("model", "reference")})
        return [pd.DataFrame(table).rename_axis([None, None]), checks]

    def _verdict(self) -> list[str]:
        return self.problems or ["No clear problem."]

    def __repr__(self) -> str:
        return "\n\n".join(
            [*(own.to_string() for own in self._shown()), "\n".join(self._verdict())]
        )

    def _repr_html_(self) -> str:
        words = "".join(f"<p>{html.escape(own)}</p>" for own in self._verdict())
        return "".join(own.to_html() for own in self._shown()) + words

    def plot(self) -> Any:
        """Coverage and the interval score of each row of ``table``. It returns the two axes."""
        from . import plots  # matplotlib is optional

        return plots.evaluation(self.table, self.coverage)


def _digits(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _groups(values: pd.Series, most: int = MOST_GROUPS) -> pd.Series:
    if values.nunique() > most and values.dtype.kind in "iufmM":
        fifths = pd.qcut(values, 5, labels=False, duplicates="drop").fillna(0).mask(values.isna())
        show = (lambda own: f"{own:.4g}") if values.dtype.kind in "iuf" else str
        spans = values.groupby(fifths).agg(lambda own: f"{show(own.min())} to {show(own.max())}")
        return pd.Series(pd.Categorical(fifths.map(spans), pd.unique(spans)))
    common = values.value_counts().index[:most]
    return values.astype(object).where(values.isin(common) | values.isna(), "(others)")


def _mean(values: Any) -> tuple[float, float]:
    return float(np.mean(values)), float(stats.sem(values)) if len(values) > 1 else np.nan


def _summary(rows: pd.DataFrame) -> dict[str, float]:
    held = stats.binomtest(int(rows.inside.sum()), len(rows)).proportion_ci(method="wilson")
    score, error = _mean(rows.score)
    return {
        **{"rows": len(rows), "coverage": rows.inside.mean()},
        **{"coverage low": held.low, "coverage high": held.high, "interval score": score},
        **{"score low": score - 1.96 * error, "score high": score + 1.96 * error},
        **rows.drop(columns=["inside", "score"]).mean().to_dict(),
    }


def _blind(y: Array, coverage: float) -> Array:
    """The interval scores of the targets' own quantiles."""
    return _interval_scores(y, np.quantile(y, interval_levels(coverage))[None], coverage)


def _checks(found: Predictive, y: Array, coverage: float) -> Iterator[tuple]:
    """Each check's name, the model's figure and its reference by row, and the gap to allow."""
    yield "mean", found.mean, y, "observed", 0.1 * np.abs(y - np.median(y)).mean()
    for value, *_ in Support.fit(y, "auto").piles:
        below = found.cdf(np.array(np.nextafter(value, -np.inf) if value == y.max() else value))
        name, seen = ("≥", y >= value) if value == y.max() else (">", y > value)
        yield f"P(y {name} {value:g})", 1 - below, seen, "observed", 0.02
    for own in sorted({coverage, 0.99}):
        with suppress(ValueError):  # too few calibration rows, or a level that was not trained
            scores = _interval_scores(y, found.interval(own), own)
            yield f"{100 * own:g}% interval score", scores, _blind(y, own), "without inputs", 0


def evaluate(model: Any, X: Any, y: Any, by: Any = None, coverage: float = 0.9) -> Evaluation:
    """Coverage and scores with error bars, beside those of an interval that ignores the inputs.

    That baseline is the quantiles of ``y`` itself, which flatters it. The error bars take the rows
    as independent. A target on a bound counts as inside, so a pile there raises the coverage.

    Parameters
    ----------
    model
        A fitted estimator, or a Pipeline or search that ends in one.
    X, y
        Rows that it has neither fitted nor been calibrated on.
    by
        A column of ``X``, a list of columns, or a value for each row.
    coverage
        Of the central interval.

    Examples
    --------
    >>> from uqlib import GaussianProcessRegressor
    >>> X = pd.DataFrame({"x": np.linspace(0, 1, 60), "town": ["Ayr", "Bath", "Cork"] * 20})
    >>> model = GaussianProcessRegressor(n_steps=3).fit(X[::2], X.x[::2])
    >>> evaluate(model, X[1::2], X.x[1::2], by="town").table.rows["town"].to_dict()
    {'Ayr': 10, 'Bath': 10, 'Cork': 10}
    """
    found, y = _observed(model, X, y)
    lower, upper = (interval := found.interval(coverage)).T
    rows = pd.DataFrame(
        {
            "inside": (lower <= y) & (y <= upper),
            "score": _interval_scores(y, interval, coverage),
            "baseline score": _blind(y, coverage),
            **{"below": y < lower, "above": y > upper, "width": upper - lower},
            "CRPS": found.crps(y),
        }
    )
    centre = found.mean
    with suppress(ValueError):  # a model of a few levels may have no median
        centre = found.prediction
    rows["absolute error"] = np.abs(y - centre)
    splits = {name: _groups(values) for name, values in _columns(X, by, len(y)).items()}
    splits["size of prediction"] = _groups(pd.Series(centre), 5)
    table = {("overall", "all rows"): _summary(rows)}
    for name, labels in splits.items():
        for label, own in rows.groupby(labels, observed=True, dropna=False):
            table[name, "(empty)" if pd.isna(label) else str(label)] = _summary(own)

    checks, problems = {}, []
    for (name, label), own in table.items():
        rare = stats.binom.cdf(round(own["coverage"] * own["rows"]), own["rows"], coverage) < 0.002
        if rare and own["coverage"] < coverage - 0.02:
            where = "overall" if name == "overall" else f"where {name} is {label}"
            problems.append(f"Coverage is {own['coverage']:.0%} {where}, not {coverage:.0%}.")
    for name, ours, reference, against, allowed in _checks(found, y, coverage):
        gap, error = _mean(ours - reference)
        checks[name] = (
            ours.mean(),
            reference.mean(),
            against,
            gap - 1.96 * error,
            gap + 1.96 * error,
        )
        if (abs(gap) if against == "observed" else gap) > max(allowed, _CLEAR * error):
            both = _digits(ours.mean()), _digits(reference.mean())
            problems.append(f"The model's {name} is {both[0]}, against {both[1]} {against}.")
    names = ["model", "reference", "against", "gap low", "gap high"]
    return Evaluation(
        pd.DataFrame(table.values(), pd.MultiIndex.from_tuples(table, names=["by", "group"])),
        pd.DataFrame.from_dict(checks, "index", columns=names),
        problems,
        coverage,
    )


def _columns(X: Any, by: Any, rows: int) -> dict[str, pd.Series]:
    if by is None:
        return {}
    table, names = as_table(X, True)[0], list(by) if np.ndim(by) == 1 else [by]
    if np.ndim(by) == 1 and len(by) == rows and (rows > table.shape[1] or not isinstance(by, list)):
        check_order(X, by=by)
        return {str(getattr(by, "name", None) or "group"): pd.Series(by).reset_index(drop=True)}
    if len(table) != rows or not all(np.ndim(own) == 0 and own in table for own in names):
        raise ValueError(
            f"by must name columns of X, such as {table.columns[0]!r}, or hold a value for each "
            f"of its {rows} rows."
        )
    return {str(name): table[name].reset_index(drop=True) for name in names}
