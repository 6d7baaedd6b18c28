"""Our runs beside the authors' own, for the chapters on Tables 1 and 2."""

import math

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from uqlib import plots, runs

METHODS = ["dropout", "ensemble", "evidential_quantile"]


def their_runs(item):
    """The authors' scores, laid out as ours are: a row for each run."""
    keys = ["dataset", "method", "seed"]
    scores = runs.authors_runs(item).dropna()
    by_run = scores.pivot(index=keys, columns="metric", values="value")
    return by_run.reset_index()


def draw(ours, theirs, score, label, columns):
    """A dot for each run's score, with a panel for each data set."""
    datasets = ours.dataset.unique()
    methods = theirs.method.unique()
    rows = math.ceil(len(datasets) / columns)
    size = 7.2, 0.9 + rows * (0.6 + 0.45 * len(methods))
    figure, axes = plt.subplots(
        rows, columns, figsize=size, sharey=True, squeeze=False
    )
    dots = dict(marker="o", linestyle="", markersize=6.5, alpha=0.55, mew=0)
    for ax, dataset in zip(axes.flat, datasets):
        for place, method in enumerate(methods):
            sides = (theirs, -0.17, "0.4"), (ours, 0.17, plots.COLOURS[method])
            for scores, offset, colour in sides:
                of_dataset = scores[scores.dataset == dataset]
                values = of_dataset.loc[of_dataset.method == method, score]
                heights = np.full(len(values), place + offset)
                ax.plot(values, heights, color=colour, **dots)
        ax.set(title=dataset, ylim=(len(methods) - 0.5, -0.5))
        ax.locator_params(axis="x", nbins=3)
    names = [plots.NAMES[method].replace(" ", "\n") for method in methods]
    ax.set_yticks(range(len(methods)), names)
    figure.supxlabel(label, size="medium")
    whose = ["the authors' runs", "our runs (a colour for each method)"]
    first_pair = axes[0, 0].lines[:2]
    figure.legend(first_pair, whose, loc="outside upper center", ncols=2)
    return axes.ravel()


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


def winners(ours, theirs, metrics, place=0):
    """For each data set and score, does the authors' best method win again?

    With ``place=1``, their runner-up is tested as if it had won.
    """
    verdicts = {}
    for dataset, our_runs in ours.groupby("dataset", sort=False):
        by_method = theirs[theirs.dataset == dataset].groupby("method")
        for metric, means in by_method[metrics].mean().items():
            winner = means.sort_values().index[place]
            wins = [
                runs.lead(our_runs, metric, winner, other).above(0)
                for other in means.index.drop(winner)
            ]
            verdicts[dataset, metric] = runs.all_of(*wins)
    return pd.Series(verdicts)


def winners_claim(item, ours, theirs, metrics, contest):
    """The claim that a table's winners repeat, with runners-up as a control.

    ``contest`` says what each winner has won.
    """
    words = {
        "holds": "clearly win",
        "undecided": "too close to call",
        "fails": "clearly lose",
    }
    counts = {}
    for place, name in enumerate(["winners", "runners-up"]):
        verdicts = winners(ours, theirs, metrics, place)
        counts[f"the paper's {name}"] = {
            outcome: (verdicts == verdict).sum()
            for verdict, outcome in words.items()
        }
    wins, close, losses = counts["the paper's winners"].values()
    total = wins + close + losses
    if losses:
        verdict = "fails"
    else:
        verdict = "holds" if wins > total / 2 else "undecided"
    return runs.Claim(
        item,
        f"""The ranking can be repeated: the method that the paper ranks first
        for {contest} usually wins again, and never clearly loses.""",
        """In our runs, more than half of the paper's winners must clearly beat
        every other method. The claim fails if even one is clearly beaten.""",
        f"""Of the paper's {total} winners, {wins} clearly won again in our
        runs, {close} were too close to call, and {losses or "none"} clearly
        lost. For comparison, we also test the paper's runners-up as if they
        had won.""",
        verdict,
        "#do-the-papers-winners-win-again",
        table=counts,
        form="d",
    )
