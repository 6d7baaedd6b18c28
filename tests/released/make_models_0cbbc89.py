"""How ``saved-0cbbc89/`` was made: by running this with commit 0cbbc89 on the path.

The files stand for what users have on their disks, so they are never remade. The tests take their
rows and their questions from here.
"""

import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import uqlib

FOLDER = Path(__file__).parent / "saved-0cbbc89"
ROWS = 352
FIT, CALIBRATE, STREAM = slice(0, 160), slice(160, 220), slice(220, 260)
CALIBRATE_LATER, STREAM_LATER, PREDICT = slice(260, 310), slice(310, 340), slice(340, ROWS)
WEIGHTS = 0.5 + np.arange(ROWS) % 4
GROUPS = np.arange(ROWS) // 4
#: The rate is given, since its default is no part of a saved model.
ADAPTATION = {"window": 50, "rate": 0.05}
#: Smaller spreads are rounding errors around 0.
LEAST_SPREAD = 1e-6


def problems():
    """Each problem's inputs and targets."""
    source = np.random.RandomState(1)  # its stream is fixed for every version of NumPy
    size = source.normal(size=ROWS)
    table = pd.DataFrame({"size": size, "new": source.rand(ROWS) < 0.5})
    table["town"] = source.choice(["Ayr", "Bath", "Čadca", None], ROWS)
    table["sold"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(source.randint(0, 900, ROWS), "D")
    in_bath = (table["town"] == "Bath").to_numpy(float)
    price = 300 + 10 * (size + 2 * in_bath + source.exponential(size=ROWS))
    table.loc[[3, 341], "size"] = None
    table.loc[342, "town"] = "Cork"
    table.loc[343, "size"] = 6

    windows = source.normal(size=(ROWS, 4, 2))
    array = windows[:, 0]
    plain = 2 * array[:, 0] + np.sin(2 * array[:, 1]) + 0.5 * source.normal(size=ROWS)
    second = 50 * windows[:, -1, 1] + 10 * source.normal(size=ROWS)
    return {
        "table": (table, price),
        "array": (array, plain),
        "zeros": (array, 40 * plain.clip(0)),
        "shares": (array, (0.5 + plain / 5).clip(0, 1)),
        "pile inside": (array, np.where(np.abs(plain) < 1, 0, plain)),
        "windows": (windows, plain),
        "two targets": (table, np.c_[price, second]),
        "windows, two targets": (windows, np.c_[plain, second]),
    }


class Case(NamedTuple):
    """A model, and what was done to it before it was saved."""

    problem: str
    estimator: str
    settings: dict[str, Any]
    weights: bool = False
    groups: bool = False
    validation_rows: bool = False
    to_dropout: bool = False
    calibrated: bool = False
    delay: int | None = None  #: of its updates; None for a model that was never updated


MLP = {"hidden_layer_sizes": (6, 5), "n_steps": 80, "learning_rate": 0.02}
FOLDS = MLP | {"n_folds": 2}
UNCOUNTED_FOLDS = FOLDS | {"evidence": "learned"}
RBA = {"n_steps": 40, "width": 4, "n_heads": 2, "n_blocks": 1, "rank": 5, "learning_rate": 0.02}
COUNTED = {"evidence": "counted"}
CASES = {
    "interval": Case("table", "IntervalRegressor", MLP | {"n_folds": 3}),
    "interval-weights-groups": Case(
        "zeros", "IntervalRegressor", FOLDS, weights=True, groups=True, calibrated=True
    ),
    "interval-shares": Case("shares", "IntervalRegressor", UNCOUNTED_FOLDS),
    "interval-delayed": Case(
        "zeros", "IntervalRegressor", UNCOUNTED_FOLDS, validation_rows=True, delay=3
    ),
    "quantile-counted": Case("array", "EvidentialQuantileRegressor", MLP | COUNTED),
    "quantile-three-levels": Case(
        "table",
        "EvidentialQuantileRegressor",
        MLP | {"quantiles": (0.025, 0.5, 0.975)},
        weights=True,
        calibrated=True,
    ),
    "quantile-given-bounds": Case(
        "shares", "EvidentialQuantileRegressor", MLP | {"bounds": (0, 1)}, calibrated=True
    ),
    "evidential-updated": Case("table", "EvidentialRegressor", MLP, delay=0),
    "ensemble-pile-inside": Case(
        "pile inside", "DeepEnsembleRegressor", MLP | {"n_members": 2, "bounds": "auto"}
    ),
    "ensemble-to-dropout": Case(
        "array", "DeepEnsembleRegressor", MLP | {"n_members": 2, "dropout": 0.1}, to_dropout=True
    ),
    "dropout-groups": Case(
        "table",
        "MCDropoutRegressor",
        MLP | {"n_passes": 3, "head": "gaussian", "dropout": 0.2},
        groups=True,
    ),
    "bayesian-given-bound": Case(
        "zeros", "BayesianRegressor", MLP | {"n_samples": 3, "bounds": (0, None)}, weights=True
    ),
    "process-delayed": Case(
        "array",
        "GaussianProcessRegressor",
        {"n_steps": 4, "n_inducing": 12},
        calibrated=True,
        delay=5,
    ),
    "rba-counted": Case("table", "RBARegressor", RBA | COUNTED, calibrated=True),
    "rba-jacobian": Case(
        "windows", "RBARegressor", RBA | {"propagation": "jacobian", "global_scale": None}
    ),
    "rba-two": Case("two targets", "RBARegressor", RBA, weights=True, calibrated=True),
    "rba-windows-two": Case(
        "windows, two targets",
        "RBARegressor",
        RBA | {"propagation": "samples", "n_samples": 3, "independent_targets": True},
    ),
}


def fitted(case, X, y):
    model = getattr(uqlib, case.estimator)(**case.settings, random_state=0, device="cpu")
    options = {}
    if case.weights:
        options["sample_weight"] = WEIGHTS[FIT]
    if case.groups:
        options["groups"] = GROUPS[FIT]
    if case.validation_rows:
        options |= {"X_val": X[CALIBRATE], "y_val": y[CALIBRATE]}
    model.fit(X[FIT], y[FIT], **options)
    if case.to_dropout:
        model = model.to_dropout(n_passes=3)
    if case.calibrated:
        model.calibrate(X[CALIBRATE], y[CALIBRATE], WEIGHTS[CALIBRATE] if case.weights else None)
    if case.delay is not None:
        model.update(X[STREAM], y[STREAM], delay=case.delay, **ADAPTATION)
    return model


def distribution_answers(model, X, y):
    """What a calibration decides."""
    distribution = model.predict_distribution(X)
    answers = {
        f"interval {coverage}": model.predict_interval(X, coverage) for coverage in (0.5, 0.8, 0.95)
    }
    answers["quantiles"] = model.predict_quantiles(X)
    answers["given quantiles"] = model.predict_quantiles(X, (0.025, 0.5))
    answers["cdf"] = distribution.cdf(y)
    answers["crps"] = distribution.crps(y)
    answers["mean"] = distribution.mean
    if model.get_params().get("evidence") == "counted":
        answers["novelty"] = model.predict_novelty(X)
    return answers


def loaded_answers(model, case, X, y):
    """Everything that a model says of some rows."""
    X, y = X[PREDICT], y[PREDICT]
    answers = distribution_answers(model, X, y)
    answers["predict"] = model.predict(X)
    answers["return_std"] = model.predict(X, return_std=True)[1]
    answers["return_interval"] = model.predict(X, return_interval=0.9)[1]
    answers["spreads"] = model.predict_uncertainty(X)
    answers["samples"] = model.predict_distribution(X).sample(4, random_state=0)
    if "novelty" in answers:
        answers["choose"] = model.choose(X, 3)
    if case.estimator == "RBARegressor":
        answers["covariance"] = model.predict_covariance(X[:3])
        answers["attention"] = model.attention_weights(X[:1])
        answers["layer variances"] = model.layer_variances(X, 5)
    return answers


def calibrated_answers(model, case, X, y):
    """After a further ``calibrate``. Where that leaves the point prediction is not promised."""
    model.calibrate(X[CALIBRATE_LATER], y[CALIBRATE_LATER])
    return distribution_answers(model, X[PREDICT], y[PREDICT])


def updated_answers(model, case, X, y):
    """After a further ``update``, which carries on from the saved state."""
    model.update(X[STREAM_LATER], y[STREAM_LATER], delay=case.delay or 0, **ADAPTATION)
    answers = distribution_answers(model, X[PREDICT], y[PREDICT])
    answers["predict"] = model.predict(X[PREDICT])
    return answers


STAGES = {"loaded": loaded_answers, "calibrated": calibrated_answers, "updated": updated_answers}


def stages_of(case):
    """``update`` takes one target. How new rows are spread over a point mass is not promised."""
    if case.problem in ("zeros", "shares", "pile inside"):
        return ["loaded"]
    return ["loaded", "calibrated"] if "two targets" in case.problem else list(STAGES)


def answers_at(stage, model, name):
    case = CASES[name]
    X, y = problems()[case.problem]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", uqlib.UnfamiliarRowsWarning)
        answers = STAGES[stage](model, case, X, y)
    return {question: np.array(answer, float) for question, answer in answers.items()}


def save_models():
    FOLDER.mkdir()
    expected = {}
    for name, case in CASES.items():
        path = FOLDER / f"{name}.uq"
        fitted(case, *problems()[case.problem]).save(path)
        for stage in stages_of(case):
            for question, answer in answers_at(stage, uqlib.load(path), name).items():
                assert np.isfinite(answer).all()
                expected[f"{name}/{stage}/{question}"] = answer
        # A spread of 0 on a point mass is a fault, so NaN marks such rows as not promised.
        spreads = expected[f"{name}/loaded/spreads"]
        spreads[:, (spreads < LEAST_SPREAD).any(0)] = np.nan
    np.savez_compressed(FOLDER / "answers.npz", **expected)


if __name__ == "__main__":
    save_models()
