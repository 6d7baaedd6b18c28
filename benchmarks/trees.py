"""90% intervals from boosted trees. ``intervals.py`` runs this in the trees' own environment."""

import json
import logging
import math
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from catboost import CatBoostRegressor
from lightgbm import LGBMRegressor
from mapie.regression import ConformalizedQuantileRegressor
from ngboost import NGBRegressor
from sklearn.impute import SimpleImputer
from sklearn.model_selection import KFold, train_test_split
from sklearn.tree import DecisionTreeRegressor


def margin(scores):
    return np.sort(scores)[math.ceil(9 * (len(scores) + 1) / 10) - 1]


def catboost(X, loss, seed, **options):
    return CatBoostRegressor(
        loss_function=loss,
        cat_features=X.select_dtypes("category").columns.tolist(),
        **dict(random_seed=seed, thread_count=1, verbose=0, allow_writing_files=False, **options),
    )


def around(mean, spread):
    return np.column_stack([mean - spread, mean, mean + spread])


def ngboost(X, y, seed):
    filler = SimpleImputer(strategy="median", add_indicator=True).fit(pd.get_dummies(X))
    tree = DecisionTreeRegressor(max_depth=3, random_state=seed)  # its default, but seeded
    model = NGBRegressor(Base=tree, random_state=seed, verbose=False)
    model.fit(filler.transform(pd.get_dummies(X)), y)

    def predict(new):
        normal = model.pred_dist(filler.transform(pd.get_dummies(new)))
        return around(normal.loc, 1.6449 * normal.scale)

    return predict


def catboost_conformal(X, y, seed):
    X_fit, X_held, y_fit, y_held = train_test_split(X, y, test_size=0.2, random_state=seed)
    model = catboost(X, "RMSEWithUncertainty", seed).fit(X_fit, y_fit)
    mean, variance = model.predict(X_held).T
    scale = margin(np.abs(y_held - mean) / np.sqrt(variance))

    def predict(new):
        mean, variance = model.predict(new).T
        return around(mean, scale * np.sqrt(variance))

    return predict


def lightgbm_cqr(X, y, seed):
    X_fit, X_held, y_fit, y_held = train_test_split(X, y, test_size=0.2, random_state=seed)
    settings = dict(n_estimators=500, learning_rate=0.05, n_jobs=1, verbose=-1, random_state=seed)
    models = [
        LGBMRegressor(objective="quantile", alpha=q, **settings).fit(X_fit, y_fit)
        for q in (0.05, 0.95, 0.5)
    ]
    conformal = ConformalizedQuantileRegressor(models, confidence_level=0.9, prefit=True)
    conformal.conformalize(X_held, y_held)

    def predict(new):
        median, bounds = conformal.predict_interval(new, symmetric_correction=True)
        return np.column_stack([bounds[:, 0, 0], median, bounds[:, 1, 0]])

    return predict


def cross_fitted(X, y, seed, loss, learning_rate):
    """Our own recipe on trees: five folds, each stopped early, and averaged.

    Gives the out-of-fold outputs, and a function that averages the folds' outputs at new rows.
    """
    models, outputs = [], {}
    for fit, held_out in KFold(5, shuffle=True, random_state=seed).split(X):
        model = catboost(X, loss, seed, learning_rate=learning_rate)
        model.fit(
            X.iloc[fit], y[fit], eval_set=(X.iloc[held_out], y[held_out]), early_stopping_rounds=100
        )
        models.append(model)
        outputs.update(zip(held_out, model.predict(X.iloc[held_out])))
    out_of_fold = np.array([outputs[row] for row in range(len(y))])
    return out_of_fold, lambda new: np.mean([model.predict(new) for model in models], 0)


def catboost_cross_gaussian(X, y, seed):
    out_of_fold, average = cross_fitted(X, y, seed, "RMSEWithUncertainty", 0.05)
    scale = margin(np.abs(y - out_of_fold[:, 0]) / np.sqrt(out_of_fold[:, 1]))

    def predict(new):
        mean, variance = average(new).T
        return around(mean, scale * np.sqrt(variance))

    return predict


def catboost_cross_quantile(X, y, seed):
    out_of_fold, average = cross_fitted(X, y, seed, "MultiQuantile:alpha=0.05,0.5,0.95", 0.08)
    low, _, high = np.sort(out_of_fold).T
    widening = margin(np.maximum(low - y, y - high)) * np.array([-1, 0, 1])
    return lambda new: np.sort(average(new)) + widening


METHODS = [ngboost, catboost_conformal, lightgbm_cqr]
METHODS += [catboost_cross_gaussian, catboost_cross_quantile]


def main():
    warnings.simplefilter("ignore")
    logging.disable(logging.INFO)
    job = json.loads(Path(sys.argv[1]).read_text())
    X, y, by_method = pd.DataFrame(job["X"]), np.array(job["y"]), {}
    for name in X.select_dtypes(exclude="number"):
        X[name] = X[name].fillna("missing").astype("category")
    for method in METHODS:
        start = time.process_time()
        predict = method(X.iloc[job["train"]], y[job["train"]], job["seed"])
        seconds = time.process_time() - start
        by_method[method.__name__] = [predict(X.iloc[job["test"]]).tolist(), seconds]
    print(json.dumps(by_method))


if __name__ == "__main__":
    main()
