import pickle

import esda
import libpysal
import numpy as np
import pytest
import scoringrules
import uncertainty_toolbox
from mapie.metrics.regression import regression_coverage_score
from scipy import stats
from sklearn.metrics import mean_pinball_loss

import uqlib
from uqlib import metrics
from uqlib.distributions import Normal

rng = np.random.default_rng(0)
Y, MEAN = rng.normal(size=(2, 300))
SD = rng.uniform(0.5, 2, 300)
NORMAL = Normal(MEAN, 0.6 * SD, 0.8 * SD)
INTERVAL = NORMAL.interval(0.8)


def test_tilted_loss_and_nll_are_summed_over_levels():
    levels = (0.1, 0.9)
    pinball = sum(mean_pinball_loss(Y, INTERVAL[:, i], alpha=q) for i, q in enumerate(levels))
    assert metrics.tilted_loss(Y, INTERVAL, levels) == pytest.approx(pinball)
    assert metrics.tilted_loss(Y, INTERVAL[:, ::-1], levels[::-1]) == pytest.approx(pinball)
    nll = -sum(
        stats.laplace_asymmetric.logpdf(Y, (q / (1 - q)) ** 0.5, INTERVAL[:, i], SD / 0.3).mean()
        for i, q in enumerate(levels)
    )
    assert metrics.ald_nll(Y, INTERVAL, np.c_[SD, SD], levels) == pytest.approx(nll)


def test_interval_metrics():
    assert metrics.picp(Y, INTERVAL) == pytest.approx(regression_coverage_score(Y, INTERVAL)[0])
    assert metrics.picp([0, 1, 2], [[0, 1]] * 3) == pytest.approx(2 / 3)
    assert metrics.pinaw([0, 10], [[0, 1], [5, 8]]) == pytest.approx(0.2)
    theirs = scoringrules.interval_score(Y, *INTERVAL.T, 0.2).mean()
    assert metrics.interval_score(Y, INTERVAL, 0.8) == pytest.approx(theirs)


def test_ece_matches_uncertainty_toolbox():
    theirs = uncertainty_toolbox.mean_absolute_calibration_error(MEAN, SD, Y, num_bins=100)
    assert metrics.ece(Y, NORMAL) == pytest.approx(theirs)


def test_ece_floor_is_what_a_calibrated_model_scores():
    draws = np.random.default_rng(1).normal(MEAN, SD, (2000, 300))
    scores = [metrics.ece(y, NORMAL) for y in draws]
    assert metrics.ece_floor(300) == pytest.approx(
        (np.mean(scores), np.quantile(scores, 0.95)), 0.07
    )


def test_crps_of_a_distribution_and_of_samples():
    assert metrics.crps(Y, NORMAL) == pytest.approx(scoringrules.crps_normal(Y, MEAN, SD).mean())
    samples = np.random.default_rng(2).normal(size=(300, 17))
    theirs = scoringrules.crps_ensemble(Y, samples, estimator="nrg").mean()
    assert metrics.crps(Y, samples) == pytest.approx(theirs)


def test_ause_matches_a_loop_and_ignores_the_order_of_ties():
    errors = np.abs(Y)
    by_doubt, by_error = errors[np.argsort(SD)], np.sort(errors)
    gaps = [by_doubt[:kept].mean() - by_error[:kept].mean() for kept in range(1, 301)]
    assert metrics.ause(Y, SD) == pytest.approx(np.mean(gaps) / errors.mean())
    assert metrics.ause(Y, errors) == pytest.approx(0)
    tied, order = SD.round(), np.argsort(errors)
    assert metrics.ause(Y[order], tied[order]) == pytest.approx(metrics.ause(Y, tied))


@pytest.mark.filterwarnings("ignore")
def test_morans_i_matches_esda():
    points = np.random.default_rng(3).uniform(size=(300, 2))
    values = points[:, 0] + 0.3 * Y
    weights = libpysal.weights.KNN(points, k=12)
    ours, theirs = metrics.morans_i(values, points), esda.Moran(values, weights, permutations=0)
    assert (ours.i, ours.z) == pytest.approx((theirs.I, theirs.z_norm))
    local = esda.Moran_Local(values, weights, permutations=0).Is  # esda divides by n − 1
    np.testing.assert_allclose(ours.local * 299 / 300, local)


def test_a_point_is_not_its_own_neighbour_when_places_repeat():
    points = np.repeat(np.arange(20.0), 2)[:, None] * [1, 1]
    assert metrics.morans_i(np.tile([1, -1], 20), points, k=1).i == pytest.approx(-1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: metrics.picp(Y, INTERVAL.T), "shape"),
        (lambda: metrics.picp(Y[:1], INTERVAL), "shape"),
        (lambda: metrics.picp(Y, INTERVAL[:, ::-1]), "lower > upper"),
        (lambda: metrics.picp(np.r_[np.nan, Y[1:]], INTERVAL), "missing"),
        (lambda: metrics.interval_score(Y, INTERVAL, 90), "0.9"),
        (lambda: metrics.pinaw([1, 1], [[0, 2]] * 2), "range"),
        (lambda: metrics.crps(Y[:1], NORMAL), "shape"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_column_of_targets_is_not_broadcast():
    assert metrics.picp(Y[:, None], INTERVAL) == metrics.picp(Y, INTERVAL)
    assert metrics.crps(Y[:, None], NORMAL) == metrics.crps(Y, NORMAL)


def test_edge_correlation_is_spearmans():
    rng = np.random.default_rng(0)
    images, maps = rng.random((3, 6, 7)), rng.integers(4, size=(3, 6, 7))
    edges = [np.hypot(*np.gradient(image)) for image in images]
    expected = np.mean([stats.spearmanr(a.ravel(), b.ravel())[0] for a, b in zip(maps, edges)])
    assert metrics.edge_correlation(maps, images) == pytest.approx(expected)
    assert metrics.edge_correlation(np.ones_like(images), images) == 0


def test_the_summary_of_a_standard_normal():
    n = 20_000
    y = stats.norm.ppf((np.arange(n) + 0.5) / n)
    scores = metrics.summary(
        y, uqlib.distributions.Normal(np.zeros(n), np.ones(n), np.zeros(n)), 0.8
    )
    expected = {"rmse": 1, "mae": (2 / np.pi) ** 0.5, "r2": 0, "picp": 0.8, "crps": np.pi**-0.5}
    expected |= {"ece": 0, "interval_score": 20 * stats.norm.pdf(stats.norm.ppf(0.9))}
    assert {name: scores[name] for name in expected} == pytest.approx(expected, abs=1e-3)


class Poisson(Normal):
    def cdf(self, y):
        return stats.poisson.cdf(y, self.mean)


def test_the_calibration_curve_spreads_a_target_over_its_point_mass():
    rng = np.random.default_rng(0)
    rates = rng.uniform(0.2, 0.9, 5000)  # about 60% of the targets are 0
    y, model = rng.poisson(rates), Poisson(rates, rates, rates)
    levels = rng.uniform(model.cdf(y - 1), model.cdf(y), (40, 5000))  # randomised, for reference
    nominal, observed = metrics.calibration_curve(y, model)
    expected = [np.mean(np.abs(2 * levels - 1) <= coverage) for coverage in nominal]
    np.testing.assert_allclose(observed, expected, atol=0.004)
    assert metrics.ece(y, model) < metrics.ece_floor(5000)[1]
    assert metrics.ece(y, Poisson(3 * rates, rates, rates)) > 0.05


def test_picp_takes_an_infinite_limit():
    interval = [[-np.inf, 1], [-np.inf, 1], [3, np.inf], [-np.inf, np.inf]]
    assert metrics.picp([0, 2, 4, 9], interval) == 0.75
    with pytest.raises(ValueError, match="interval has missing.* row 1"):
        metrics.picp([0, 0], [[0, 1], [np.nan, 1]])


@pytest.mark.parametrize(
    ("name", "arguments"),
    {
        "ald_nll": (Y, INTERVAL, np.c_[SD, SD], (0.1, 0.9)),
        "auroc": (Y > 0, SD),
        "ause": (Y, SD),
        "calibration_curve": (Y, NORMAL),
        "crps": (Y, INTERVAL),
        "ece": (Y, NORMAL),
        "edge_correlation": (Y.reshape(3, 10, 10), SD.reshape(3, 10, 10)),
        "interval_score": (Y, INTERVAL, 0.8),
        "mae": (Y, MEAN),
        "morans_i": (Y, INTERVAL),
        "picp": (Y, INTERVAL),
        "pinaw": (Y, INTERVAL),
        "r2": (Y, MEAN),
        "rmse": (Y, MEAN),
        "sparsification": (Y, SD),
        "summary": (Y, NORMAL),
        "tilted_loss": (Y, INTERVAL, (0.1, 0.9)),
    }.items(),
)
def test_what_lies_under_a_mask_never_counts(name, arguments):
    metric = pickle.loads(pickle.dumps(getattr(metrics, name)))
    for place, array in enumerate(arguments):
        if isinstance(array, np.ndarray):
            masked = np.ma.array(array, mask=False)
            with_mask = *arguments[:place], masked, *arguments[place + 1 :]
            np.testing.assert_equal(metric(*with_mask), metric(*arguments))
            masked[1] = np.ma.masked
            with pytest.raises(ValueError, match="masked"):
                metric(*with_mask)
