"""The contest that the RBA chapters share: equal time, and the same search."""

import time

import numpy as np
import pandas as pd

import uqlib
from problems import last_hours, problem
from uqlib import metrics
from uqlib.distributions import Conformal
from uqlib.training import DivergenceError

#: Each problem's rows, batch size, splits, and budget. Every network may
#: train for as long as the whole RBA takes for ``budget`` steps.
PROBLEMS = {
    "energy": (dict(dataset="energy", split="folds"), 64, 5, 1600),
    "california": (dict(dataset="california", split="folds"), 256, 5, 1200),
    "student": (dict(dataset="student", split="random"), 64, 6, 300),
    "student, no grades": (
        dict(dataset="student", split="random", without=["G1", "G2"]),
        *(64, 4, 300),
    ),
    "power": (dict(dataset="power", split="random"), 256, 5, 700),
    "yacht": (dict(dataset="yacht", split="random"), 64, 8, 700),
    "household": (dict(dataset="household_full", split="time"), 256, 3, 1000),
}
RATES, SHARES = (1e-3, 4e-3, 1.6e-2), (0.25, 0.5, 1)
LONGER = 4
GP_STEPS = 60  # of L-BFGS, which chooses its own rate
RBAS = {
    "rba": {},
    "rba_no_embedding": dict(n_frequencies=0),
    "rba_no_bayesian_feedforward": dict(feedforward=False),
    "rba_no_attention": dict(attention=False),
    "rba_no_covariance": dict(covariance=False),
}
PLAIN = ["bdl", "dropout", "ensemble", "evidential_quantile"]
METHODS = [*RBAS, *PLAIN, "embedded", "gp"]
EVERYWHERE = ["rba", *PLAIN[1:], "embedded"]
ENTRANTS = dict.fromkeys(PROBLEMS, EVERYWHERE) | {
    "energy": [*METHODS[:2], *EVERYWHERE[1:], "bdl", "gp"],
    "california": METHODS[:-1],
    "student, no grades": ["rba", "dropout", "ensemble"],
    "household": [*METHODS[:2], "bdl", "dropout", "gp"],
}


def build(method, steps, batch_size, rate):
    """An unfitted model. A network trains for one cycle of ``steps``."""
    cycle = dict(n_steps=steps, batch_size=batch_size, learning_rate=rate)
    if method in RBAS:
        return uqlib.RBARegressor(**cycle, **RBAS[method])
    if method == "gp":  # exact on small tables
        points = 512 if batch_size < 256 else 256
        return uqlib.GaussianProcessRegressor(n_steps=steps, n_inducing=points)
    kind, own = {
        "bdl": (uqlib.BayesianRegressor, {}),
        "dropout": (uqlib.MCDropoutRegressor, dict(dropout=0.1)),
        "ensemble": (uqlib.DeepEnsembleRegressor, {}),
        "embedded": (uqlib.DeepEnsembleRegressor, dict(n_frequencies=8)),
        "evidential_quantile": (
            uqlib.EvidentialQuantileRegressor,
            dict(regularization=0.5),
        ),
    }[method]
    head = dict(head="gaussian") if hasattr(kind, "head") else {}
    return kind(**dict(dropout=0.0) | cycle | head | own)


def shaped(X, method):
    """RBA takes each step of a window as a token, the others one long row."""
    return X.reshape(len(X), -1) if X.ndim == 3 and method not in RBAS else X


def pace(seeds, methods, batch_size, **data):
    """Each network's processor time for one step."""
    X, y = (part[: 2 * batch_size] for part in problem(0, **data)[0])

    def seconds(method, steps):
        model = build(method, steps, batch_size, RATES[0])
        rows, start = (shaped(X, method), y), time.process_time()
        model.set_params(random_state=0).fit(*rows, *rows)
        return time.process_time() - start

    # The two fits validate equally often, so they differ in their steps alone.
    for method in methods:
        extra = 120 if method in RBAS else 360
        seconds(method, 2)
        gap = seconds(method, 60 + extra) - seconds(method, 60)
        yield {"seed": 0, "method": method, "step_seconds": gap / extra}


def train_and_score(seeds, method, steps, batch_size, rate, **data):
    for seed in seeds:
        parts = [(shaped(X, method), y) for X, y in problem(seed, **data)]
        fitting, (X_val, y_val), (X, y) = parts
        model = build(method, steps, batch_size, rate)
        model.set_params(random_state=seed)
        start = time.process_time()
        try:
            model.fit(*fitting, *(() if method == "gp" else (X_val, y_val)))
        except DivergenceError:
            yield {"seed": seed, "validation_crps": None}
            continue
        fitted = time.process_time()
        found = model.predict_distribution(X)
        row = {"seed": seed, "fit_seconds": fitted - start}
        row["predict_seconds"] = time.process_time() - fitted
        row |= metrics.summary(y, found, coverage=0.95)
        error = y.to_numpy() - found.prediction
        row["correlation"] = np.corrcoef(y, found.prediction)[0, 1]
        row["residual_mean"], row["residual_sd"] = error.mean(), error.std()
        row["residual_slope"] = np.polyfit(found.prediction, error, 1)[0]
        row["curve"] = metrics.calibration_curve(y, found)[1][::3].round(3)
        shown = slice(None, None, 1 + len(y) // 4000)
        row["prediction"] = found.prediction[shown].round(3)
        row["aleatoric"], row["epistemic"] = (
            own[shown].round(3) for own in found.uncertainty
        )
        if len(y) < 200:
            row["band"] = found.interval(0.9).round(3)
            row["row_crps"] = found.crps(y).round(4)
        elif data["split"] == "time":
            X_last = shaped(last_hours(data["dataset"])[0], method)
            row["band"] = model.predict_interval(X_last, 0.95).round(3)
        held_out = model.predict_distribution(X_val)
        row["validation_crps"] = metrics.crps(y_val, held_out)
        after = Conformal.fit(held_out, y_val).apply(found)
        row["calibrated_picp"] = metrics.picp(y, after.interval(0.95))
        yield row | {"calibrated_ece": metrics.ece(y, after)}


def run(lab, cases, seeds):
    """The runs of some cases. The chapters share their records."""
    tiny = dict(dataset="yacht", split="folds", rows=200, batch_size=64)
    probe = [tiny | dict(method=m, steps=2, rate=RATES[1]) for m in METHODS]
    return lab.grid(
        "rba-contest", train_and_score, cases, seeds, stack=3, probe=probe
    )


def entries(lab, name, methods):
    """Each method's case on one problem, with the steps of its whole time."""
    data, batch_size, _, budget = PROBLEMS[name]
    case = data | dict(batch_size=batch_size, rows=None)
    networks = dict(methods=[m for m in ENTRANTS[name] if m != "gp"])
    timed = lab.grid("rba-pace", pace, [case | networks], [0])
    timed = timed.set_index("method")
    steps = budget * timed.step_seconds.rba / timed.step_seconds
    steps["gp"] = GP_STEPS
    drawn = dict(draw_in=True) if name == "california" else {}
    return {
        m: case
        | dict(method=m, steps=steps[m])
        | (drawn if m in PLAIN else {})
        for m in methods
    }


def best_of(tried):
    return tried.sort_values("validation_crps").groupby("method").head(1)


def search(lab, name, methods):
    """Every trial of the search, on the first split's validation rows.

    Three rates get a quarter of the time, and the best gets half, then all.
    """
    whole = entries(lab, name, methods)

    def trials(settings):
        cases = [
            whole[m] | dict(steps=round(share * whole[m]["steps"]), rate=rate)
            for m, share, rate in settings
        ]
        return run(lab, cases, [0]).assign(
            share=[share for _, share, _ in settings], case=cases
        )

    short = trials(
        [
            (method, SHARES[0], rate)
            for method in methods
            for rate in (RATES[:1] if method == "gp" else RATES)
        ]
    )
    rates = best_of(short).set_index("method").rate
    longer = trials([(m, s, rates[m]) for m in methods for s in SHARES[1:]])
    return pd.concat([short, longer], ignore_index=True)


def table(lab, name, methods=()):
    """Every split's runs of each method's best setting, and the search."""
    data, _, splits, _ = PROBLEMS[name]
    methods = list(methods) or ENTRANTS[name]
    if lab.profile == "quick":  # a few steps on a few rows, and no search
        small = dict(rows=300, steps=4, batch_size=64, rate=RATES[1])
        if data["split"] == "time":
            small |= dict(dataset="household_power", rows=700)
        cases = [data | small | dict(method=method) for method in methods]
        found = run(lab, cases, range(2))
        return found, found[found.seed == 0].assign(share=1)
    tried = search(lab, name, methods)
    best = best_of(tried).set_index("method").case
    return run(lab, best[methods].tolist(), range(splits)), tried


def longer(lab, name, results, methods):
    """Each method's best rate again, with ``LONGER`` times the whole time."""
    if lab.profile == "quick":  # the short runs stand in
        return results[results.method.isin(methods)]
    whole = entries(lab, name, methods)
    rates = best_of(search(lab, name, methods)).set_index("method").rate
    cases = [
        own | dict(steps=round(LONGER * own["steps"]), rate=rates[method])
        for method, own in whole.items()
    ]
    return run(lab, cases, range(PROBLEMS[name][2]))
