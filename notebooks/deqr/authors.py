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
    scores = runs.authors_runs(item).dropna()
    by_run = scores.pivot(index=keys, columns="metric", values="value")
    return by_run.reset_index()


def draw_runs(ax, values, height, colour):
    """A dot for each run, on one line."""
    heights = np.full(len(values), height)
    ax.plot(values, heights, ".", color=colour, markersize=5, alpha=0.6, mew=0)


def draw_differences(ax, cells, row, colour):
    """Each judged cell's difference and its interval, in margins."""
    offsets = 0.9 * ((np.arange(len(cells)) + 0.5) / len(cells) - 0.5)
    for height, cell in zip(row + offsets, cells.itertuples()):
        ends = np.array([cell.low, cell.high]) / cell.margin
        middle = cell.difference / cell.margin
        mark = MARKS[cell.verdict]
        ax.plot(ends, [height, height], color=colour, linewidth=1)
        ax.plot(middle, height, mark, color=colour, markersize=4.5)


def add_legends(figure, left, right, methods):
    """The methods' colours above the figure, and the verdicts' marks below."""
    left.plot([], [], "o", color="0.3", label="The authors' runs")
    for method in methods:
        colour = plots.COLOURS[method]
        left.plot([], [], "o", color=colour, label=plots.NAMES[method])
    for verdict, mark in MARKS.items():
        right.plot([], [], mark, color="k", label=verdict)
    for ax, place in ((left, "upper"), (right, "lower")):
        entries = ax.get_legend_handles_labels()
        figure.legend(*entries, loc=f"outside {place} right", ncols=3)


def draw(ours, theirs, judged, column, label):
    """Each run's ``column`` on the left, and the judged cells beside it."""
    datasets = list(judged.dataset.unique())
    methods = list(judged.method.unique())
    step = len(methods) + 0.7  # a row for each method, and a gap
    size = (7.2, 8 if len(methods) > 3 else 7.5)
    figure, (left, right) = plt.subplots(
        1, 2, figsize=size, sharey=True, width_ratios=(3, 2)
    )
    for (dataset, method), cells in judged.groupby(["dataset", "method"]):
        row = step * datasets.index(dataset) + methods.index(method)
        colour = plots.COLOURS[method]
        for offset, table, shade in (
            (-0.2, theirs, "0.3"),
            (0.2, ours, colour),
        ):
            chosen = (table.dataset == dataset) & (table.method == method)
            draw_runs(left, table.loc[chosen, column], row + offset, shade)
        draw_differences(right, cells, row, colour)
    for number in range(1, len(datasets)):
        for ax in (left, right):
            ax.axhline(step * number - 0.85, color="0.85", linewidth=0.8)
    middles = step * np.arange(len(datasets)) + (len(methods) - 1) / 2
    left.set_yticks(middles, datasets)
    left.set(xlabel=label, ylim=(step * len(datasets) - 0.85, -0.85))
    left.set_title("Every run")
    right.axvspan(-1, 1, color="0.9", zorder=0)
    right.set(xlabel="ours − theirs, in margins", title="The difference")
    right.tick_params(left=False)
    add_legends(figure, left, right, methods)
    return left, right


def swapped(ours, item):
    """The verdicts when each method's runs carry another method's name.

    ``apart`` marks the cells in which the authors' own means for those two
    methods are more than a margin apart.
    """
    keys = ["dataset", "method", "metric"]
    ours = ours[ours.method.isin(METHODS)]
    judged = runs.judge(ours, "deqr", item)
    tables = []
    for shift in (1, 2):
        renaming = {"method": dict(zip(METHODS, np.roll(METHODS, shift)))}
        mislabelled = runs.judge(ours.replace(renaming), "deqr", item)
        true_means = judged.replace(renaming)[[*keys, "theirs"]]
        both = mislabelled.merge(true_means, on=keys, suffixes=("", "_source"))
        apart = abs(both.theirs - both.theirs_source) > both.margin
        tables.append(both.assign(apart=apart))
    return pd.concat(tables, ignore_index=True)


def winners(ours, theirs, metrics):
    """For each data set and score, does the authors' best method win again?"""
    verdicts = {}
    for dataset, our_runs in ours.groupby("dataset", sort=False):
        by_method = theirs[theirs.dataset == dataset].groupby("method")
        means = by_method[metrics].mean()
        for metric, best in means.idxmin().items():
            wins = [
                runs.lead(our_runs, metric, best, other).above(0)
                for other in means.index.drop(best)
            ]
            verdicts[dataset, metric] = runs.all_of(*wins)
    return pd.Series(verdicts)


def counted(verdicts):
    """The verdicts of ``winners`` as a sentence."""
    holds, fails, undecided = (
        (verdicts == word).sum() for word in ("holds", "fails", "undecided")
    )
    return (
        f"Of {len(verdicts)} winners, {holds} win again, {fails} lose to "
        f"another method, and {undecided} are too close to call."
    )
