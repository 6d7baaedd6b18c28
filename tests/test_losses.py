"""The derivations, not only the code: each loss against an integral, a sample or SciPy."""

import itertools

import numpy as np
import pytest
import torch
from scipy import integrate, special, stats
from sklearn.metrics import mean_pinball_loss
from torch.nn.functional import softplus

from uqlib import losses
from uqlib.distributions import EvidentialQuantiles

PAPER_POINT = (0.3, 1.7, 2.5, 0.8, 0.9)


def t(*values):
    return [torch.tensor(value, dtype=torch.float64) for value in values]


def constants(q):
    return (1 - 2 * q) / (q * (1 - q)), 2 / (q * (1 - q))


def double_integral(y, gamma, nu, alpha, beta, shift, factor):
    """∬ N(y; μ + shift, factor σ) N(μ; γ, σ/ν) InverseGamma(σ; α, β), with no algebra."""
    sigma = beta * np.exp(log := np.linspace(-8, 26, 700))[:, None]
    points = int(60 * max(1, (nu * factor) ** -0.5))  # enough to resolve the narrower Gaussian
    mu = gamma + np.sqrt(sigma / nu) * np.linspace(-14, 14, points)
    inner = stats.norm.pdf(y, mu + shift, np.sqrt(factor * sigma))
    inner *= stats.norm.pdf(mu, gamma, np.sqrt(sigma / nu))
    outer = (
        integrate.trapezoid(inner, mu) * (sigma * stats.invgamma.pdf(sigma, alpha, 0, beta))[:, 0]
    )
    return integrate.trapezoid(outer, log)


def equation_7(y, gamma, nu, alpha, beta, q):
    (tau, omega), z = constants(q), beta / (alpha - 1)
    return double_integral(y, gamma, nu, alpha, beta, tau * z, omega * z)


def density(*point, q, form="exact"):
    return float(losses.evidential_quantile_nll(*t(*point), q, form).neg().exp())


@pytest.mark.parametrize("seed", range(30))
def test_equation_7_is_the_student_t(seed):
    source = np.random.default_rng(seed)
    gamma, q = source.normal(), source.uniform(0.02, 0.98)
    nu, excess, beta = np.exp(source.uniform(-2, 2, 3))
    (tau, omega), z = constants(q), beta / excess
    y = gamma + tau * z + 2 * source.normal() * np.sqrt(beta * (omega * z + 1 / nu))
    point = (y, gamma, nu, 1 + excess, beta)
    assert density(*point, q=q) == pytest.approx(equation_7(*point, q), rel=1e-8)


@pytest.mark.parametrize(
    ("y", "integral", "printed"),
    [
        (-8, 0.0434135658035, 0.058729),
        (-4, 0.184796374388, 0.132584),
        (0, 0.0241152617288, 0.040233),
    ],
)
def test_printed_equation_8_is_the_published_form_and_misses_the_integral(y, integral, printed):
    gamma, nu, alpha, beta, q = PAPER_POINT
    (tau, omega), z = constants(q), beta / (alpha - 1)
    scale = np.sqrt(2 * beta * (1 + omega * nu * z) / (nu * alpha))
    as_printed = stats.t.pdf(y, 2 * alpha, gamma + tau * z, scale)
    assert equation_7(y, *PAPER_POINT) == pytest.approx(integral, rel=1e-9)
    assert as_printed == pytest.approx(printed, abs=1e-6)
    assert abs(as_printed / integral - 1) > 0.25
    assert density(y, *PAPER_POINT[:4], q=q, form="published") == pytest.approx(as_printed)


def test_printed_equation_9_is_undefined_and_has_the_wrong_sign():
    gamma, nu, alpha, beta, q = PAPER_POINT
    (tau, omega), z, y = constants(q), beta / (alpha - 1), -4.0

    def equation_9(residual, big_omega):
        nll = 0.5 * np.log(np.pi / nu) - alpha * np.log(big_omega)
        nll += (alpha + 0.5) * np.log(residual**2 * nu + big_omega)
        return np.exp(-nll - special.gammaln(alpha) + special.gammaln(alpha + 0.5))

    assert 4 * beta * (1 + tau * z * nu) == pytest.approx(-22.59, abs=0.005)
    mended, truth = 2 * beta * (1 + omega * nu * z), equation_7(y, *PAPER_POINT)
    assert equation_9(y - gamma - tau * z, mended) == pytest.approx(truth)
    assert equation_9(y - gamma + tau * z, mended) < truth / 10


@pytest.mark.parametrize("q", [0.05, 0.3, 0.5, 0.95])
@pytest.mark.parametrize("y", [-3.0, 0.1, 2.5])
def test_equation_4_integrates_to_the_asymmetric_laplace(q, y):
    mu, sigma, (tau, omega) = 0.4, 0.7, losses.mixture_constants(q)

    def mixed(z):
        return (
            stats.norm.pdf(y, mu + tau * z, np.sqrt(omega * sigma * z)) * np.exp(-z / sigma) / sigma
        )

    ours = float(losses.asymmetric_laplace_nll(*t(y, mu, sigma), q).neg().exp())
    assert ours == pytest.approx(integrate.quad(lambda u: 2 * u * mixed(u * u), 0, 8)[0], rel=1e-7)
    kappa, scale = np.sqrt(q / (1 - q)), sigma / np.sqrt(q * (1 - q))
    assert ours == pytest.approx(stats.laplace_asymmetric.pdf(y, kappa, mu, scale))


def test_equation_11_agrees_with_monte_carlo():
    gamma, nu, alpha, beta, source = 0.3, 1.7, 4.5, 0.8, np.random.default_rng(0)
    sigma = stats.invgamma.rvs(alpha, scale=beta, size=1_000_000, random_state=source)
    mu = source.normal(gamma, np.sqrt(sigma / nu))
    ours = EvidentialQuantiles(np.array([0.9]), *np.reshape([gamma, nu, alpha, beta], (4, 1, 1)))
    assert ours.sigma.item() == pytest.approx(sigma.mean(), rel=0.005)
    assert ours.mu_sd.item() ** 2 == pytest.approx(mu.var(), rel=0.01)


def test_gaussian_evidential_is_its_integral():
    point = (1.2, 0.3, 0.7, 2.2, 1.4)
    ours = float(losses.evidential_nll(*t(*point)).neg().exp())
    assert ours == pytest.approx(double_integral(*point, shift=0, factor=1), rel=1e-8)


def test_tilted_and_gaussian_match_their_references():
    y, mu = np.random.default_rng(0).normal(size=(2, 50))
    assert losses.tilted(*t(y, mu), 0.8).mean() == pytest.approx(
        mean_pinball_loss(y, mu, alpha=0.8)
    )
    np.testing.assert_allclose(losses.gaussian_nll(*t(y, mu, 1.3)), -stats.norm.logpdf(y, mu, 1.3))


def test_regularizers_by_hand():
    assert losses.evidential_regularizer(*t(1.0, 3.0, 0.5, 2.0)) == pytest.approx(2 * 3)
    penalty = losses.evidential_quantile_regularizer(*t([1.0, 5.0], 3.0, 0.5, 2.0, 0.25), 0.9)
    np.testing.assert_allclose(penalty, [0.2 * 7, 1.8 * 7])


LOSSES = {
    "tilted": lambda y, g, n, a, b: losses.tilted(y, g, 0.9),
    "laplace": lambda y, g, n, a, b: losses.asymmetric_laplace_nll(y, g, b, 0.1),
    "gaussian": lambda y, g, n, a, b: losses.gaussian_nll(y, g, b),
    "evidential": losses.evidential_nll,
    "evidential penalty": lambda y, g, n, a, b: losses.evidential_regularizer(y, g, n, a),
    "exact": lambda *point: losses.evidential_quantile_nll(*point, 0.995),
    "published": lambda *point: losses.evidential_quantile_nll(*point, 0.05, "published"),
    "penalty": lambda *point: losses.evidential_quantile_regularizer(*point, 0.95),
}


def on_raw(loss, raw):
    y, gamma, nu, alpha, beta = raw.unbind(-1)
    return LOSSES[loss](y, gamma, softplus(nu), softplus(alpha) + 1, softplus(beta))


@pytest.mark.parametrize("loss", LOSSES)
def test_gradcheck(loss):
    (raw,) = t(np.random.default_rng(0).normal(size=(6, 5)))
    assert torch.autograd.gradcheck(lambda raw: on_raw(loss, raw), raw.requires_grad_())


@pytest.mark.parametrize("loss", LOSSES)
def test_extreme_outputs_stay_finite_in_float32(loss):
    raw = torch.tensor(list(itertools.product([-200.0, -100, -22, 0, 100], repeat=5)))
    value = on_raw(loss, raw.requires_grad_())
    assert value.isfinite().all()
    assert torch.autograd.grad(value.sum(), raw)[0].isfinite().all()


def test_mistakes_are_named():
    one = torch.ones(3)
    with pytest.raises(ValueError, match="0.95"):
        losses.tilted(one, one, 95)
    with pytest.raises(ValueError, match="'exact' or 'published'"):
        losses.evidential_quantile_nll(one, one, one, 2 * one, one, 0.5, "paper")
    with pytest.raises(ValueError, match="every row with every other"):
        losses.gaussian_nll(one, one[:, None], one[:, None])


@pytest.mark.parametrize("loss", LOSSES)
def test_no_argument_may_hold_its_rows_on_another_axis(loss):
    for place in range(5):
        given = [torch.full((4,), 2.0) for _ in range(5)]
        given[place] = given[place][:, None]
        try:
            assert LOSSES[loss](*given).shape == (4,)  # the loss does not use that argument
        except ValueError as error:
            assert "every row with every other" in str(error)
