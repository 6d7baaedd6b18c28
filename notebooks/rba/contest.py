"""The contest that the RBA chapters share: the models, the splits and the scores."""

import time

import numpy as np
import pandas as pd

import uqlib
from uqlib import datasets, metrics


def build(method, steps, batch_size):
    """An unfitted model. Every network gets the same steps, batch size and learning rate."""
    budget = dict(n_steps=steps, batch_size=batch_size, learning_rate=4e-3)
    whole, plain = dict(n_samples=8, **budget), dict(dropout=0.0, **budget)
    return {
        "rba": uqlib.RBARegressor(**whole),
        "rba_no_bayesian_feedforward": uqlib.RBARegressor(feedforward=False, **whole),
        "rba_no_attention": uqlib.RBARegressor(attention=False, **whole),
        "rba_no_covariance": uqlib.RBARegressor(covariance=False, **whole),
        "bdl": uqlib.BayesianRegressor(**plain),
        "gp": uqlib.GaussianProcessRegressor(n_steps=min(steps, 40)),
        "dropout": uqlib.MCDropoutRegressor(head="gaussian", dropout=0.1, **budget),
        "ensemble": uqlib.DeepEnsembleRegressor(head="gaussian", **plain),
        "embedded": uqlib.DeepEnsembleRegressor(head="gaussian", n_frequencies=8, **plain),
        "evidential_quantile": uqlib.EvidentialQuantileRegressor(**plain),
    }[method]


def problem(seed, dataset, split, rows, without=(), draw_in=False):
    """(X, y) to train, to validate and to test."""
    X, y = datasets.load(dataset)
    X, y = X.drop(columns=list(without))[:rows], y[:rows]
    if split == "folds":
        parts = datasets.fold_split(len(y), seed)
    else:
        parts = datasets.random_split(len(y), seed, test=0.04, validation=0.16)
    if draw_in:  # what RBA and the embedding do to outliers by themselves
        low, middle, high = (X.iloc[parts.train].quantile(q) for q in (0.1, 0.5, 0.9))
        X = np.arcsinh((X - middle) / (high - low) * 2.563 / 3)
    return [(X.iloc[own], y.iloc[own]) for own in (parts.train, parts.validation, parts.test)]


def train_and_score(seeds, method, steps, batch_size, **data):
    for seed in seeds:
        fitting, validation, (X, y) = problem(seed, **data)
        model = build(method, steps, batch_size).set_params(random_state=seed)
        start = time.process_time()
        model.fit(*fitting, *(() if method == "gp" else validation))
        fitted = time.process_time()
        predicted = model.predict_distribution(X)
        row = {"seed": seed, "fit_seconds": fitted - start}
        row["predict_seconds"] = time.process_time() - fitted
        row |= metrics.summary(y, predicted, coverage=0.95)
        row["curve"] = metrics.calibration_curve(y, predicted)[1][::3].round(3)
        row["prediction"] = predicted.prediction.round(3)
        row["spread"] = np.hypot(*predicted.uncertainty).round(3)
        if len(y) < 200:
            row["band"] = predicted.interval(0.9).round(3)
            row["row_crps"] = predicted.crps(y.to_numpy()).round(4)
        after = metrics.summary(y, model.calibrate(*validation).predict_distribution(X), 0.95)
        yield row | {f"calibrated_{name}": after[name] for name in ("picp", "ece", "crps")}


PLAIN = ["bdl", "dropout", "ensemble", "evidential_quantile"]


def table(lab, methods, splits, **case):
    """The runs of some methods on one problem. The chapters share their records."""
    tiny = dict(dataset="yacht", split="folds", rows=250, steps=2, batch_size=64)
    case |= lab.pick(paper=dict(rows=None), quick=dict(rows=300, steps=10))
    seeds, found = range(lab.pick(paper=splits, quick=2)), []
    for method in methods:
        own, probe = [case | {"method": method}], [tiny | {"method": method}]
        if case["dataset"] == "california" and method in PLAIN:
            own[0]["draw_in"] = True
        found.append(lab.grid("rba-comparisons", train_and_score, own, seeds, stack=5, probe=probe))
    return pd.concat(found, ignore_index=True)
