"""IntervalRegressor's coverage when it has very few rows to fit: python -m benchmarks.small"""

import warnings

import numpy as np
import pandas as pd
import torch

import uqlib
from uqlib import metrics

from . import head_to_head
from .tables import HERE, TABLES, folds

SIZES, DRAWS = (10, 30), 3


def measure(name):
    """Each draw fits other rows of the first fold, which is shuffled, and tests on the same."""
    X, y, X_test, y_test = next(folds(name))
    for size in SIZES:
        for draw, rows in enumerate(np.arange(size * DRAWS).reshape(DRAWS, size)):
            model = uqlib.IntervalRegressor(random_state=draw, device="cpu")
            model.fit(X.iloc[rows], y.iloc[rows])
            coverage = metrics.picp(y_test, model.predict_interval(X_test, 0.9))
            yield {"table": name, "rows": size, "draw": draw, "coverage": coverage}


if __name__ == "__main__":
    torch.set_num_threads(1)
    warnings.simplefilter("ignore", uqlib.UnfamiliarRowsWarning)  # most rows are, to so few
    results = pd.DataFrame(row for name in TABLES.index for row in measure(name))
    results.to_csv(HERE / "results" / "small.csv", index=False, float_format="%.5g")
    print(results.groupby("rows").coverage.describe())
    head_to_head.publish()
