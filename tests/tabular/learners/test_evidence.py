"""Counted evidence, against refitted quantile regressions and against plain linear algebra."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import norm
from sklearn.linear_model import QuantileRegressor

import uqlib
from uqlib.distributions import Normal, QuantileGrid
from uqlib.learners import Rows
from uqlib.learners.evidence import Evidence, Features

LEVELS, SD = np.array([0.2, 0.5, 0.8]), 0.3
SOURCE = np.random.default_rng(0)
X = SOURCE.uniform(-1, 1, (150, 1)).astype(np.float32)
ROWS = Rows(X, X[:, 0] + SD * SOURCE.normal(size=150), continuous=[0], sources=[0])


def test_the_count_is_the_sampling_variance_of_a_linear_quantile_regression(monkeypatch):
    def truth(x):
        return QuantileGrid(LEVELS, x + SD * norm.ppf(LEVELS), np.zeros((len(x), 3)))

    monkeypatch.setattr(Features, "__call__", lambda self, x: np.c_[np.ones(len(x)), x])
    evidence = Evidence.fit(SimpleNamespace(predict=truth, calibrator=True), ROWS, 0)
    new, line = np.array([[0.0], [3.0]]), QuantileRegressor(quantile=0.8, alpha=0)
    refits = [line.fit(X, X[:, 0] + SD * SOURCE.normal(size=150)).predict(new) for _ in range(200)]
    found = evidence.apply(truth(new), new).mu_sd[:, 2]
    np.testing.assert_allclose(found, np.std(refits, 0), rtol=0.15)


def test_each_chosen_row_takes_most_off_the_pools_variance():
    model = SimpleNamespace(predict=lambda x: Normal(x[:, 0], SD + 0 * x[:, 0], 0 * x[:, 0]))
    evidence, pool = Evidence.fit(model, ROWS, 0), SOURCE.uniform(-3, 2, (40, 1)).astype("f")
    old, new = evidence.features(X), evidence.features(pool)
    covariance = new @ np.linalg.solve(np.eye(old.shape[1]) + old.T @ old / SD**2, new.T)
    np.testing.assert_allclose(evidence.variance(pool), covariance.diagonal(), rtol=1e-2)
    for chosen in evidence.choose(model, pool, 4):
        total = covariance.diagonal() + SD**2
        assert chosen == ((covariance**2).sum(0) / total).argmax()
        covariance = covariance - np.outer(covariance[chosen], covariance[chosen]) / total[chosen]


@pytest.mark.parametrize(
    "kind", [uqlib.EvidentialQuantileRegressor, uqlib.RBARegressor, uqlib.IntervalRegressor]
)
def test_counting_moves_no_prediction_rises_off_the_data_and_is_saved(kind, tmp_path):
    learned, counted = (
        kind(n_steps=40, evidence=own, random_state=0).fit(X, ROWS.y)
        for own in ("learned", "counted")
    )
    np.testing.assert_array_equal(counted.predict(X), learned.predict(X))
    counted.save(tmp_path / "model")
    with pytest.warns(uqlib.UnfamiliarRowsWarning):
        left, middle, right = uqlib.load(tmp_path / "model").predict_uncertainty([[-3], [0], [3]])[
            1
        ]
    assert min(left, right) > 3 * middle
    with pytest.raises(ValueError, match="evidence='counted'"):
        learned.predict_novelty(X)
