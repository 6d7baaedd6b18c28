"""PrefitRegressor against MAPIE, around the same fitted model: python -m benchmarks.prefit

Gradient boosting takes half of the training rows of each data set of ``tables.py``. Every method
then gets the other half, as it should, and in a second run the half that the model has seen.
It takes about a quarter of an hour, and any argument names a data set.
"""

import sys
import warnings

import numpy as np
import pandas as pd
import torch
from mapie.conformity_scores import ResidualNormalisedScore
from mapie.regression import SplitConformalRegressor
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

import uqlib
from uqlib import metrics

from . import head_to_head
from .tables import HERE, TABLES, folds

COVERAGE = 0.9


def gradient_boosting(X, y):
    """scikit-learn's, at its defaults."""
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    text = X.select_dtypes(exclude="number").columns.tolist()
    encode = make_column_transformer((encoder, text), remainder="passthrough")
    return make_pipeline(encode, HistGradientBoostingRegressor(random_state=0)).fit(X, y)


def prefit(model, X, y, new):
    intervals = uqlib.PrefitRegressor(model, random_state=0, device="cpu").fit(X, y)
    return intervals.predict(new, return_interval=COVERAGE)


def split_conformal(model, X, y, new, score="absolute"):
    """MAPIE's prediction and interval. Like ours, that stops at 0 if no target is negative."""
    encode, boosting = model
    conformal = SplitConformalRegressor(boosting, COVERAGE, score, prefit=True)
    conformal.conformalize(encode.transform(X), y.to_numpy())
    prediction, interval = conformal.predict_interval(encode.transform(new))
    return prediction, interval[:, :, 0].clip(0 if y.min() >= 0 else -np.inf)


def normalised_conformal(model, X, y, new):
    """MAPIE's widths that follow the inputs: half of the rows teach a forest the errors' size.

    Like ours, the forest has the model's prediction as one more input.
    """
    add_prediction = FunctionTransformer(lambda inputs: np.c_[inputs, model[-1].predict(inputs)])
    forest = RandomForestRegressor(min_samples_leaf=10, max_features=1 / 3, random_state=0)
    error_size = make_pipeline(add_prediction, forest)
    score = ResidualNormalisedScore(error_size, split_size=0.5, random_state=0)
    return split_conformal(model, X, y, new, score)


def measure(name):
    for fold, (X, y, new, truth) in enumerate(folds(name)):
        is_seen = np.arange(len(y)) < len(y) // 2  # the rows are shuffled already
        model = gradient_boosting(X[is_seen], y[is_seen])
        for rows, is_given in {"unseen": ~is_seen, "seen": is_seen}.items():
            for method in (prefit, split_conformal, normalised_conformal):
                prediction, interval = method(model, X[is_given], y[is_given], new)
                yield {
                    **{"table": name, "fold": fold, "rows": rows, "method": method.__name__},
                    "interval_score": metrics.interval_score(truth, interval, COVERAGE),
                    "coverage": metrics.picp(truth, interval),
                    "mae": metrics.mae(truth, prediction),
                }


def main():
    torch.set_num_threads(1)
    warnings.simplefilter("ignore", uqlib.UnfamiliarRowsWarning)
    (folder := HERE / "results" / "prefit").mkdir(exist_ok=True)
    for name in sys.argv[1:] or TABLES.index:
        table = pd.DataFrame(measure(name))
        table.to_csv(folder / f"{name}.csv", index=False, float_format="%.5g")
        print(name, table.drop(columns=["table", "fold"]).groupby(["rows", "method"]).mean())
    head_to_head.publish_prefit()


if __name__ == "__main__":
    main()
