import numpy as np
import pytest
from mapie.conformity_scores import ResidualNormalisedScore
from mapie.regression import SplitConformalRegressor
from sklearn.linear_model import LinearRegression

from uqlib import metrics
from uqlib.distributions import (
    LEVELS,
    Calibrated,
    Normal,
    QuantileGrid,
    conformal_rank,
    conformal_scores,
)


def standard(n):
    return Normal(np.zeros(n), np.ones(n), np.zeros(n))


def test_the_rank_is_exact_and_too_few_rows_are_counted():
    assert [conformal_rank(9, 0.9), conformal_rank(19, 0.95), conformal_rank(99, 0.07)] == [
        9,
        19,
        7,
    ]
    assert conformal_rank(9, 1 - 0.1) == conformal_rank(9, 0.3 * 3) == 9
    with pytest.raises(ValueError, match="from 8 calibration rows: it takes at least 9"):
        conformal_rank(8, 0.9)


def test_six_rows_at_80_percent_cover_six_sevenths():
    draws = np.random.default_rng(0).exponential(size=(2000, 56))
    covered = [
        metrics.picp(
            y[6:], Calibrated(standard(50), conformal_scores(standard(6), y[:6])).interval(0.8)
        )
        for y in draws
    ]
    assert np.mean(covered) == pytest.approx(6 / 7, abs=0.008)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("coverage", [0.5, 0.8, 0.93])
def test_a_gaussian_is_calibrated_as_by_mapie(coverage):
    source = np.random.default_rng(1)
    X = source.uniform(1, 3, (260, 1))
    y = X[:, 0] + X[:, 0] * source.standard_t(3, 260)
    mean, spread = LinearRegression().fit(X[:50], y[:50]), LinearRegression().fit(X, X[:, 0])
    score = ResidualNormalisedScore(residual_estimator=spread, prefit=True)
    mapie = SplitConformalRegressor(mean, coverage, score).conformalize(X[50:200], y[50:200])

    def normal(X):
        return Normal(mean.predict(X), spread.predict(X), np.zeros(len(X)))

    ours = Calibrated(normal(X[200:]), conformal_scores(normal(X[50:200]), y[50:200]))
    np.testing.assert_allclose(ours.interval(coverage), mapie.predict_interval(X[200:])[1][..., 0])


@pytest.mark.parametrize("width", [0.0, 0.01, 100.0])
def test_wrong_quantiles_come_out_nested_and_covering(width):
    source = np.random.default_rng(2)
    y, raw = source.exponential(size=8000), 1 + width * source.normal(size=(8000, 3))
    first, second = (QuantileGrid(np.array([0.1, 0.5, 0.9]), m, 0 * m) for m in np.split(raw, 2))
    calibrated = Calibrated(second, conformal_scores(first, y[:4000]))
    assert (np.diff(calibrated.quantile(LEVELS)) >= 0).all()
    np.testing.assert_allclose(calibrated.quantile([0.05, 0.95]), calibrated.interval(0.9))
    assert metrics.ece(y[4000:], calibrated) < 0.02
    for coverage in (0.2, 0.77, 0.99):
        held = metrics.picp(y[4000:], calibrated.interval(coverage))
        assert held == pytest.approx(coverage, abs=0.03)


def test_calibration_recovers_the_true_gaussian():
    y = np.random.default_rng(3).normal(0, 3, 20_000)
    calibrated = Calibrated(standard(3), conformal_scores(standard(20_000), y))
    truth = standard(3).rescaled(0, 3)
    np.testing.assert_allclose(calibrated.crps(y[:3]), truth.crps(y[:3]), rtol=0.02)
    np.testing.assert_allclose(calibrated.cdf(y[:3]), truth.cdf(y[:3]), atol=0.01)
