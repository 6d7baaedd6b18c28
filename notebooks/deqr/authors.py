"""Our runs beside the authors' own, for the chapters on Tables 1 and 2."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from uqlib import plots, runs

METHODS = ["dropout", "ensemble", "evidential_quantile"]
MARKS = {"agrees": "o", "undecided": "|", "differs": "X"}


def their_runs(item):
    """The authors' scores, laid out as ours are: a row for each run."""
    keys = ["dataset", "method", "seed"]
    long = runs.authors_runs(item).dropna()
    return long.pivot(
        index=keys, columns="metric", values="value"
    ).reset_index()


def draw(ours, theirs, judged, column, label):
    """Each run's ``column`` on the left, and the judged cells beside it."""
    sets, methods = judged.dataset.unique(), judged.method.unique()
    step = len(methods) + 0.7
    size = (7.2, 8 if len(methods) > 3 else 7.5)
    figure, (left, right) = plt.subplots(
        1, 2, figsize=size, sharey=True, width_ratios=(3, 2)
    )
    for (name, method), cells in judged.groupby(["dataset", "method"]):
        row = step * list(sets).index(name) + list(methods).index(method)
        colour = plots.COLOURS[method]
        for offset, own, shade in ((-0.2, theirs, "0.3"), (0.2, ours, colour)):
            values = own[(own.dataset == name) & (own.method == method)][
                column
            ]
            at = np.full(len(values), row + offset)
            left.plot(
                values, at, ".", color=shade, markersize=5, alpha=0.6, mew=0
            )
        offsets = 0.9 * ((np.arange(len(cells)) + 0.5) / len(cells) - 0.5)
        for at, cell in zip(row + offsets, cells.itertuples()):
            low, middle, high = (
                np.array([cell.low, cell.difference, cell.high]) / cell.margin
            )
            right.plot([low, high], [at, at], color=colour, linewidth=1)
            right.plot(
                middle, at, MARKS[cell.verdict], color=colour, markersize=4.5
            )
    for number in range(1, len(sets)):
        for ax in (left, right):
            ax.axhline(step * number - 0.85, color="0.85", linewidth=0.8)
    left.set_yticks(step * np.arange(len(sets)) + (len(methods) - 1) / 2, sets)
    left.set(xlabel=label, ylim=(step * len(sets) - 0.85, -0.85))
    left.set_title("Every run")
    right.axvspan(-1, 1, color="0.9", zorder=0)
    right.set(xlabel="ours − theirs, in margins", title="The difference")
    right.tick_params(left=False)
    left.plot([], [], "o", color="0.3", label="The authors' runs")
    for method in methods:
        left.plot(
            [], [], "o", color=plots.COLOURS[method], label=plots.NAMES[method]
        )
    for verdict, mark in MARKS.items():
        right.plot([], [], mark, color="k", label=verdict)
    for ax, place in ((left, "upper"), (right, "lower")):
        entries = ax.get_legend_handles_labels()
        figure.legend(*entries, loc=f"outside {place} right", ncols=3)
    return left, right


def swapped(ours, item):
    """The verdicts when each method's runs carry another method's name.

    ``apart`` marks the cells in which the authors' own means for those two
    methods are more than a margin apart.
    """
    ours, keys = (
        ours[ours.method.isin(METHODS)],
        ["dataset", "method", "metric"],
    )
    true, parts = runs.judge(ours, "deqr", item), []
    for shift in (1, 2):
        names = dict(zip(METHODS, np.roll(METHODS, shift)))
        wrong = runs.judge(ours.replace({"method": names}), "deqr", item)
        source = true.replace({"method": names})[[*keys, "theirs"]]
        both = wrong.merge(source, on=keys, suffixes=("", "_source"))
        parts.append(
            both.assign(
                apart=abs(both.theirs - both.theirs_source) > both.margin
            )
        )
    return pd.concat(parts, ignore_index=True)


def winners(ours, theirs, metrics):
    """For each set and score, does the authors' best method win again?"""
    verdicts = {}
    for name, own in ours.groupby("dataset", sort=False):
        means = (
            theirs[theirs.dataset == name].groupby("method")[metrics].mean()
        )
        for metric, best in means.idxmin().items():
            leads = [
                runs.lead(own, metric, best, other)
                for other in means.index.drop(best)
            ]
            verdicts[name, metric] = runs.all_of(
                *(lead.above(0) for lead in leads)
            )
    return pd.Series(verdicts)


def counted(verdicts):
    holds, fails, undecided = (
        (verdicts == word).sum() for word in ("holds", "fails", "undecided")
    )
    return (
        f"Of {len(verdicts)} winners, {holds} win again, {fails} lose to "
        f"another method, and {undecided} are too close to call."
    )
