"""How ``saved-format-3/`` was made: a model for each field and part that format 3 added.

The files stand for what users have on their disks, so they are never remade.
"""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import uqlib

FOLDER = Path(__file__).parent / "saved-format-3"
FIT, CALIBRATE, STREAM = slice(0, 160), slice(160, 280), slice(280, 320)
LATER, PREDICT = slice(320, 350), slice(350, 362)
ADAPTATION = {"window": 50, "rate": 0.05}
SMALL = {"hidden_layer_sizes": (6, 5), "n_steps": 40, "random_state": 0, "device": "cpu"}
FOLDS = SMALL | {"n_folds": 2, "evidence": "learned"}
#: The arguments with which each file is loaded.
LOADING = {
    "counts-by-group": {},
    "faulty-stream": {},
    "prefit": {"model": lambda X: 3 * X["size"]},
    "joint": {},
    "stop-gradient-counted": {},
}


def problem(name):
    rng = np.random.RandomState(2)  # its stream is fixed for every version of NumPy
    X = pd.DataFrame({"size": rng.normal(size=362), "town": rng.choice(["Ayr", "Bath"], 362)})
    y = 50 + 3 * X["size"].to_numpy() + rng.normal(size=362) * np.where(X.town == "Ayr", 1, 3)
    if name == "faulty-stream":  # the file is saved in the middle of a fault
        y[305:330] = -400
    return X, 0.5 + 2 * y.round() if name == "counts-by-group" else y


def fitted(name):
    X, y = problem(name)
    if name == "prefit":
        return uqlib.PrefitRegressor(**LOADING[name], **FOLDS).fit(X[FIT], y[FIT])
    if name == "joint":
        size = {"width": 4, "n_heads": 1, "n_blocks": 1, "rank": 4, "n_steps": 40}
        model = uqlib.RBARegressor(head="evidential_quantile", random_state=0, device="cpu", **size)
    elif name == "stop-gradient-counted":
        model = uqlib.EvidentialQuantileRegressor(evidence="counted", **SMALL)
    else:
        model = uqlib.EvidentialRegressor(bounds="auto", **SMALL)
    model.fit(X[FIT], y[FIT])
    if name == "counts-by-group":
        return model.calibrate(X[CALIBRATE], y[CALIBRATE], 1 + np.arange(120) % 2, by="town")
    return model.calibrate(X[CALIBRATE], y[CALIBRATE]).update(X[STREAM], y[STREAM], **ADAPTATION)


def answers(model, name):
    """Before and after a further ``update``, which carries on from the saved state."""
    X, y = problem(name)

    def ask():
        chance = model.predict_distribution(X[PREDICT]).cdf(y[PREDICT])
        return np.c_[model.predict_frame(X[PREDICT], 0.8, mean=True), chance]

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        before = ask()
        model.update(X[LATER], y[LATER], **ADAPTATION)
        return np.stack([before, ask()])


if __name__ == "__main__":
    expected = dict(np.load(FOLDER / "answers.npz"))
    for name in LOADING.keys() - expected.keys():  # only those that have no file yet
        model = fitted(name)
        model.save(FOLDER / f"{name}.uq")
        expected[name] = answers(model, name)
    np.savez_compressed(FOLDER / "answers.npz", **expected)
