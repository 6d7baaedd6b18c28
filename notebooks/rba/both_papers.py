"""DEQR's head on RBA's blocks, on the splits of the contest.

The test, which was fixed before the runs: the joint model's CRPS must be below
both RBA's and DEQR's, as a geometric mean over the six data sets.
"""

import pandas as pd

import contest
import uqlib
from problems import problem
from uqlib import metrics

DATA_SETS = ["california", "energy", "household", "power", "student", "yacht"]
MOST_SPLITS = 5
#: DEQR and the ensemble have no search on the household data, and get these.
HOUSEHOLD = dict(steps=8000, rate=4e-3)


def train_and_score(seeds, method, steps, batch_size, rate, **data):
    """Fit the joint model, or the library's default estimator as it comes."""
    for seed in seeds:
        row_sets = problem(seed, **data)
        if method == "joint":
            model = uqlib.RBARegressor(
                head="evidential_quantile",
                n_steps=steps,
                batch_size=batch_size,
                learning_rate=rate,
            )
        else:
            model = uqlib.IntervalRegressor(n_steps=steps)
            row_sets = [(contest.shaped(X, method), y) for X, y in row_sets]
        training, validation, (X, y) = row_sets
        model.set_params(random_state=seed).fit(*training, *validation)
        predicted = model.predict_distribution(X)
        yield {"seed": seed} | metrics.summary(y, predicted, coverage=0.95)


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
