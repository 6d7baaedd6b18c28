"""Time and memory against rows. Each size runs in a process of its own. Needs Linux."""

import multiprocessing
import re
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from sklearn.base import clone

import uqlib

from .common import report


def megabytes(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def _measure(model, X, y, rows):
    clone(model).fit(X[:300], y[:300])  # first calls are not timed
    before = megabytes("VmRSS")
    X, y = np.resize(X, (rows, X.shape[1])), np.resize(y, rows)
    X[:, 0] += np.random.default_rng(0).normal(0, 0.01 * X[:, 0].std(), rows)  # no row is a copy
    start = time.process_time()
    model.fit(X, y)
    middle = time.process_time()
    model.predict_interval(X)
    return middle - start, time.process_time() - middle, megabytes("VmHWM"), before


def against_rows(name, models, dataset, note):
    """Fit and predict with each model on that many rows, by repeating a table's."""
    X, y = (part.to_numpy() for part in uqlib.datasets.load(dataset))
    table, first = [], None
    for rows, model in models.items():
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            fit, predict, peak, before = pool.submit(_measure, model, X, y, rows).result()
        first = first or (fit, predict)
        times = [f"{own:.1f} s ({own / base:.1f}×)" for own, base in zip((fit, predict), first)]
        table.append([f"{rows:,}", *times, f"{peak:.0f} MB", f"{peak - before:.0f} MB"])
    header = ["rows", "`fit`", "`predict_interval`", "peak memory", "of which, the rows"]
    report(name, header, table, note)


if __name__ == "__main__":
    model = uqlib.IntervalRegressor(n_steps=300, random_state=0, device="cpu")
    note = (
        "Processor time of `IntervalRegressor` on kin8nm repeated, with 300 steps. By default the "
        "steps grow as the rows to the power 0.4."
    )
    against_rows("scale", dict.fromkeys((100_000, 1_000_000), model), "kin8nm", note)
