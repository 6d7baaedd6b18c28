import numpy as np
import pytest
import scoringrules
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, stats

from uqlib.distributions import (
    LEVELS,
    EvidentialQuantiles,
    GaussianMixture,
    Normal,
    NormalInverseGamma,
    QuantileGrid,
)

source = np.random.default_rng(0)
Y, MEAN = source.normal(size=(2, 4))
A, B, C = source.uniform(0.3, 2, (3, 4))
GRID = np.array(LEVELS)
SKEWED = stats.gamma.ppf(GRID, 1 + A[:, None]) - 2
DISTRIBUTIONS = {
    "normal": Normal(MEAN, A, B),
    "student": NormalInverseGamma(MEAN, A, 1 + B, C),
    "mixture": GaussianMixture(3 * source.normal(size=(4, 5)), source.uniform(0.1, 2, (4, 5))),
    "grid": QuantileGrid(GRID, SKEWED, 0.1 + 0 * SKEWED),
    "evidential": EvidentialQuantiles(GRID, SKEWED, *(1.5 + np.abs(SKEWED) * k for k in (1, 2, 3))),
}
every = pytest.mark.parametrize("d", DISTRIBUTIONS.values(), ids=DISTRIBUTIONS)


@every
def test_cdf_inverts_the_quantiles(d):
    for level, column in zip(LEVELS, d.quantile(LEVELS).T):
        np.testing.assert_allclose(d.cdf(column), level, atol=1e-8)


@every
def test_crps_is_its_integral(d):
    def side(sign):
        return lambda u: (d.cdf(Y + sign * u) - (sign > 0)) ** 2

    total = sum(integrate.quad_vec(side(sign), 0, 300, epsabs=1e-5)[0] for sign in (1, -1))
    np.testing.assert_allclose(d.crps(Y), total, rtol=2e-4)


@every
def test_rescaling_moves_everything_alike(d):
    moved = d.rescaled(5.0, 1000.0)
    np.testing.assert_allclose(moved.interval(0.9), 5 + 1000 * d.interval(0.9))
    np.testing.assert_allclose(moved.uncertainty, 1000 * np.array(d.uncertainty))


@pytest.mark.parametrize("name", ["normal", "student", "mixture"])
def test_log_prob_is_the_slope_of_the_cdf(name):
    d = DISTRIBUTIONS[name]
    slope = (d.cdf(Y + 1e-5) - d.cdf(Y - 1e-5)) / 2e-5
    np.testing.assert_allclose(np.exp(d.log_prob(Y)), slope, rtol=1e-5)


def test_crps_matches_scoringrules():
    student, mixture = DISTRIBUTIONS["student"], DISTRIBUTIONS["mixture"]
    np.testing.assert_allclose(
        student.crps(Y), scoringrules.crps_t(Y, student.df, MEAN, student.scale)
    )
    np.testing.assert_allclose(
        mixture.crps(Y), scoringrules.crps_mixnorm(Y, mixture.mu, mixture.sigma)
    )
    known = NormalInverseGamma(*np.array([[13.8], [1.0], [2.6], [1.3 * 2.3**2]]))
    assert known.crps(np.array([11.1])).item() == pytest.approx(1.658226, abs=1e-6)


def test_the_students_two_variances_sum_to_its_own():
    d = DISTRIBUTIONS["student"]
    np.testing.assert_allclose(np.hypot(*d.uncertainty), stats.t.std(d.df, scale=d.scale))


@pytest.mark.parametrize("levels", [LEVELS, (0.05, 0.95), (0.1, 0.5, 0.8)])
def test_a_grid_of_gaussian_quantiles_is_that_gaussian(levels):
    normal = DISTRIBUTIONS["normal"]
    grid = QuantileGrid(np.array(levels), normal.quantile(levels), np.zeros((4, len(levels))))
    np.testing.assert_allclose(grid.uncertainty.aleatoric, normal.sd)
    np.testing.assert_allclose(grid.cdf(5 * Y), normal.cdf(5 * Y), atol=1e-12)
    np.testing.assert_allclose(
        grid.crps(Y), scoringrules.crps_normal(Y, MEAN, normal.sd), rtol=1e-4
    )


def test_an_untrained_level_names_those_that_there_are():
    grid = QuantileGrid(np.array([0.05, 0.95]), np.array([[0.0, 1.0]]), np.zeros((1, 2)))
    with pytest.raises(ValueError, match=r"\[0.05, 0.95\], and \[0.5\]"):
        _ = grid.prediction


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.tuples(st.floats(-1e3, 1e3), st.floats(1e-3, 1e2)), min_size=1, max_size=6))
def test_any_mixture_is_inverted(components):
    mixture = GaussianMixture(*np.transpose(components)[:, None])
    for level, value in zip(LEVELS, mixture.quantile(LEVELS).T):
        assert mixture.cdf(value).item() == pytest.approx(level, abs=1e-6)
