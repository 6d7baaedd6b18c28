"""The interval benchmark's results, as the tables in the chapter "Which method?"."""

from pathlib import Path

import nbformat
import numpy as np
import pandas as pd

from uqlib.datasets import UCI
from uqlib.runs.display import markdown_table

HERE = Path(__file__).parent
CHAPTER = HERE.parent / "notebooks" / "guide" / "which_method.ipynb"
MARK = "<!-- Written by benchmarks/head_to_head.py -->"
PEERS = {"ngboost": "NGBoost", "catboost_conformal": "CatBoost", "lightgbm_cqr": "LightGBM"}
CROSS = ["catboost_cross_gaussian", "catboost_cross_quantile"]


def digits(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"


def markdown(columns):
    table = pd.DataFrame(columns).rename_axis("").reset_index()
    return markdown_table(table.columns, table.to_numpy())


def text():
    runs = pd.concat(map(pd.read_csv, sorted(HERE.glob("results/intervals/*.csv"))))
    order = sorted(set(runs.dataset), key=lambda name: (name not in UCI, name))
    mean = runs.groupby(["dataset", "method"]).mean().unstack().loc[order]
    score, seconds, rmse = mean.interval_score, mean.seconds, mean.rmse
    cross, ours = score[CROSS].min(axis=1), runs[runs.method == "interval"].groupby("dataset")
    ratios = {
        "ours / best of the three": score.interval / score[list(PEERS)].min(axis=1),
        "ours / cross-fitted": score.interval / cross,
    }
    scores = {"ours": score.interval, **{name: score[key] for key, name in PEERS.items()}}
    scores = {k: v.map(digits) for k, v in (scores | {"cross-fitted": cross}).items()}
    first = markdown(scores | {name: own.map("{:.2f}".format) for name, own in ratios.items()})

    margin = (2 * np.sqrt(0.9 * 0.1 / ours.test_rows.sum()))[order]
    held, slower = mean.coverage, seconds.interval / seconds.ngboost
    coverage = held.interval.map("{:.1%}".format) + margin.map(" ± {:.1%}".format)
    accuracy = rmse.interval / rmse.drop(columns="interval").min(axis=1)
    second = {
        "our coverage": coverage,
        "NGBoost's coverage": held.ngboost.map("{:.1%}".format),
        "our RMSE / best trees'": accuracy.map("{:.2f}".format),
        "our fit (s)": seconds.interval.map("{:.0f}".format),
        "our time / NGBoost's": slower.map("{:.1f}".format),
        "our time / LightGBM's": (seconds.interval / seconds.lightgbm_cqr).map("{:.0f}".format),
    }
    uci = score.index.isin(UCI)
    three, fitted = (np.exp(np.log(own[uci]).mean()) for own in ratios.values())
    return f"""{MARK}
The interval scores:

{first}

Over the {uci.sum()} sets from {order[0]} to {order[uci.sum() - 1]}, the geometric mean of our \
ratio is **{three:.2f}** against the best of the three, and **{fitted:.2f}** against cross-fitted \
CatBoost. Our median fit takes {slower[uci].median():.2f} times NGBoost's.

Next come coverage, with two standard errors, the error of the point prediction, and processor \
time on one thread.

{markdown(second)}"""


def publish():
    notebook = nbformat.read(CHAPTER, 4)
    (cell,) = (cell for cell in notebook.cells if cell.source.startswith(MARK))
    cell.source = text()
    nbformat.write(notebook, CHAPTER)
