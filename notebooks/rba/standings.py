"""The contest's results as the chapters show them, each paired by split."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from uqlib import plots, runs
from uqlib.runs.display import markdown_table

NAMES = plots.NAMES | {
    "rba_no_bayesian_feedforward": "RBA, no feed-forward",
    "rba_no_attention": "RBA, no attention",
    "rba_no_covariance": "RBA, no covariance",
}
#: The same names, for the middle of a sentence.
PHRASES = {
    key: name.replace(", no", " without") for key, name in NAMES.items()
} | {
    "gp": "the Gaussian process",
    "dropout": "dropout",
    "bdl": "the Bayesian MLP",
    "ensemble": "the ensemble",
    "embedded": "the ensemble with the embedding",
    "evidential_quantile": "DEQR",
}
SCORES = {
    "rmse": "RMSE",
    "r2": "R²",
    "crps": "CRPS",
    "picp": "95% coverage",
    "ece": "ECE",
    "pinaw": "PINAW",
    "ause": "AUSE",
    "morans_i": "Moran's I",
}


def of(results, method, score):
    """One method's score on each split."""
    return results[results.method == method].set_index("seed")[score]


def mean(results, method, score):
    """One method's mean score over the splits, with its 95% interval."""
    return runs.estimate(of(results, method, score))


def change(results, score, method, base="rba"):
    """The paired difference from the base, as a share of the base's mean."""
    first, second = of(results, method, score), of(results, base, score)
    return runs.estimate((first - second) / second.mean())


def changes(results, score, others, base="rba"):
    """Each other method's change, under its name: a column of a table."""
    return {NAMES[key]: change(results, score, key, base) for key in others}


def means(results, score, methods):
    """Each method's mean, under its name: a column of a table."""
    return {NAMES[key]: mean(results, key, score) for key in methods}


def if_unanimous(*verdicts):
    """The verdict that several fair tests all give, or else "undecided"."""
    return verdicts[0] if len(set(verdicts)) == 1 else "undecided"


def beats(results, score, others):
    """The verdict on "RBA is better than each of these"."""
    leads = (runs.lead(results, score, "rba", other) for other in others)
    return runs.all_of(*(lead.above(0) for lead in leads))


def in_words(results, score):
    """RBA's standing against each other method, as a phrase."""
    return runs.in_words(runs.contrast(results, score, "rba"), PHRASES)


def spreads(results, *scores):
    titles = {score: SCORES[score] for score in scores}
    return runs.spreads(results, titles).rename(NAMES)


def draw_interval(ax, place, estimate, method):
    """An estimate in per cent, with its 95% interval."""
    colour = plots.COLOURS.get(method, plots.COLOURS["rba"])
    ax.plot(
        [100 * estimate.low, 100 * estimate.high], [place] * 2, color=colour
    )
    ax.plot(100 * estimate.mean, place, "o", color=colour, markersize=5)


def draw(results, scores=("rmse", "crps")):
    """Every method against RBA, with a panel for each score."""
    others = [method for method in results.method.unique() if method != "rba"]
    size = 7, 0.9 + 0.36 * len(others)
    _, axes = plt.subplots(1, len(scores), figsize=size, sharey=True)
    for ax, score in zip(axes, scores):
        for place, method in enumerate(others):
            draw_interval(ax, place, change(results, score, method), method)
        ax.axvline(0, color="k", linewidth=0.8)
        ax.set(xlabel=f"{SCORES[score]}, % above RBA's")
        ax.set_yticks(range(len(others)), [NAMES[method] for method in others])
        ax.set_ylim(len(others) - 0.5, -0.5)


def budget(trials):
    """What the search gave each method, and whether it had finished."""
    rows = {}
    for method, tried in trials.groupby("method", sort=False):
        best = tried.sort_values("validation_crps").iloc[0]
        by_share = tried[tried.rate == best.rate].set_index("share")
        half, whole = by_share.validation_crps.reindex([0.5, 1])
        at_an_end = best.rate in (tried.rate.min(), tried.rate.max())
        rows[NAMES[method]] = {
            "steps": best.steps,
            "rate": np.nan if method == "gp" else best.rate,
            "seconds": by_share.fit_seconds[1],
            "gain": 1 - whole / half,
            "edge": method != "gp" and at_an_end,
            "diverged": tried.validation_crps.isna().sum(),
        }
    return pd.DataFrame.from_dict(rows, "index")


def listed(mask):
    """The labels at which a Series is true, as a phrase."""
    return "; ".join(mask.index[mask]) or "none"


def say_budget(trials):
    """Show what the search chose for each method."""
    summary = budget(trials)
    formats = {
        "steps": ("steps chosen", "{:,}"),
        "rate": ("learning rate", "{:g}"),
        "seconds": ("seconds at full time", "{:.0f}"),
        "gain": ("gain from doubling the time", "{:+.1%}"),
    }
    cells = [
        summary[key].map(form.format, na_action="ignore").fillna("–")
        for key, (_, form) in formats.items()
    ]
    header = ["", *(title for title, _ in formats.values())]
    runs.say(markdown_table(header, zip(summary.index, *cells)))
    improving = summary.gain > 0.01
    diverged = summary.diverged.sum()
    at_a_limit = (
        f"For {summary.edge.sum()} of the {summary.rate.count()} networks, "
        "the best learning rate was the largest or smallest that we tried, "
        "so a better one may exist."
    )
    runs.say(f"""
When time ran out, {improving.sum()} of the {len(summary)} methods were still
gaining more than 1%. {at_a_limit if summary.edge.any() else ""}
{f"Of the {len(trials)} trials, {diverged} diverged." if diverged else ""}
""")


def say_longer(results, longer):
    """What more time does for each method, and to its standing."""
    rows = []
    for method in longer.method.unique():
        before = of(results, method, "rmse")
        after = of(longer, method, "rmse")
        gain = runs.estimate((after - before) / before.mean())
        behind = change(longer, "rmse", method)
        behind = "–" if method == "rba" else f"{behind:+.1%}"
        rmse = f"{after.mean():.3f}"
        rows.append([NAMES[method], rmse, f"{gain:+.1%}", behind])
    header = ["", "RMSE", "change from its short run", "difference from RBA"]
    runs.say(markdown_table(header, rows))
    runs.say(f"By RMSE, RBA is now {in_words(longer, 'rmse')}.")
