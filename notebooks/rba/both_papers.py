"""DEQR's head on RBA's blocks, on the splits of the contest.

The test, which was fixed before the runs: the joint model's CRPS must be below
both RBA's and DEQR's, as a geometric mean over the six data sets.
"""

import numpy as np
import pandas as pd

import contest
import uqlib
from problems import problem
from uqlib import metrics

DATA_SETS = ["california", "energy", "household", "power", "student", "yacht"]
SCORES = ["rmse", "crps", "interval_score", "picp", "ece"]
MOST_SPLITS = 5
#: DEQR and the ensemble have no search on the household data, and get these.
HOUSEHOLD = dict(steps=8000, rate=4e-3)


def joined(*parts):
    is_array = isinstance(parts[0], np.ndarray)
    return np.concatenate(parts) if is_array else pd.concat(parts)


def train_and_score(seeds, method, steps, batch_size, rate, **data):
    """Fit the joint model, or the library's default estimator as it comes."""
    for seed in seeds:
        training, validation, (X, y) = problem(seed, **data)
        if method == "joint":
            model = uqlib.RBARegressor(
                head="evidential_quantile",
                n_steps=steps,
                batch_size=batch_size,
                learning_rate=rate,
                random_state=seed,
            ).fit(*training, *validation)
        else:  # it divides the rows for itself, by cross-fitting
            X_fit, y_fit = map(joined, training, validation)
            model = uqlib.IntervalRegressor(n_steps=steps, random_state=seed)
            model.fit(contest.shaped(X_fit, method), y_fit)
            X = contest.shaped(X, method)
        scores = metrics.summary(y, model.predict_distribution(X), 0.95)
        yield {"seed": seed} | {name: scores[name] for name in SCORES}


def newcomers(lab, rba_case, seeds):
    """The joint model gets the steps and the rate that RBA's search chose."""
    default_steps = lab.pick(paper=None, quick=2)
    cases = [
        rba_case | dict(method="joint"),
        rba_case | dict(method="interval", steps=default_steps, rate=None),
    ]
    tiny = dict(dataset="yacht", split="folds", rows=100, batch_size=64)
    probe = [
        tiny | dict(method=method, steps=2, rate=4e-3)
        for method in ("joint", "interval")
    ]
    return lab.grid(
        "rba-joint", train_and_score, cases, seeds, stack=1, probe=probe
    )
