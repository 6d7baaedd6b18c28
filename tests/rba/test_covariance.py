"""Eq. 57–85."""

import gpytorch
import numpy as np
import pytest
import torch
from scipy import integrate, optimize, stats

from uqlib import rba


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def normal(*shape):
    return torch.randn(*shape, dtype=torch.float64)


def test_eq_66_to_69_repair():
    broken, root = normal(6, 6), normal(6, 6)
    wanted = np.linalg.eigvalsh((broken + broken.T) / 2).clip(0.01)
    np.testing.assert_allclose(np.linalg.eigvalsh(rba.repair(broken, 0.01)), wanted)
    valid = root @ root.T + torch.eye(6)
    torch.testing.assert_close(rba.repair(valid), valid, rtol=1e-15, atol=0)


@pytest.mark.parametrize("values", [[2, 2, 2, 2], [-1, -1, 3, 3], [-2, 0, 1, 4]])
@pytest.mark.parametrize("rotate", [False, True])
def test_eq_66_to_69_gradients_at_repeated_eigenvalues(values, rotate):
    basis = torch.linalg.qr(normal(4, 4))[0] if rotate else torch.eye(4).double()
    matrix = basis * torch.tensor(values) @ basis.T
    assert torch.autograd.gradcheck(lambda m: rba.repair(m, 0.1), matrix.requires_grad_())


def test_eq_79_to_82_diagnostics_are_numpys():
    root = normal(8, 5)
    matrix = (root @ root.T + 0.1 * torch.eye(8)).numpy()
    expected = (np.linalg.cond(matrix), 8, np.linalg.norm(matrix), np.linalg.slogdet(matrix)[1])
    assert rba.diagnostics(matrix) == pytest.approx(expected)
    assert rba.diagnostics(root @ root.T).rank == np.linalg.matrix_rank(root @ root.T) == 5


@pytest.mark.parametrize("targets", [1, 3])
def test_eq_58_72_and_83_to_85_against_the_dense_formula(targets):
    features, new, y = normal(30, 4), normal(7, 4), normal(30, targets)
    noise = 0.1 + normal(30, targets).square()
    process = rba.FeatureProcess(4, targets).fit(features, y, noise)

    def kernel(a, b):
        dense = np.kron(process.task, a @ b.T)
        np.testing.assert_allclose(rba.multitask_covariance(process.task, a @ b.T), dense)
        return dense

    gain = kernel(new, features) @ np.linalg.inv(
        kernel(features, features) + np.diag(noise.T.ravel())
    )
    covariance = kernel(new, new) - gain @ kernel(features, new)
    mean, variance = process(new)
    np.testing.assert_allclose(mean.T.ravel(), gain @ y.T.ravel().numpy(), atol=1e-10)
    np.testing.assert_allclose(process.joint(new), covariance, atol=1e-10)
    np.testing.assert_allclose(variance.T.ravel(), covariance.diagonal())


@pytest.mark.filterwarnings("ignore")
def test_eq_83_to_85_against_gpytorch():
    features, new, y, noise = normal(30, 4), normal(7, 4), normal(30), 0.1 + normal(30).square()

    class Linear(gpytorch.models.ExactGP):
        def forward(self, x):
            return gpytorch.distributions.MultivariateNormal(0 * x[:, 0], self.kernel(x))

    theirs = Linear(features, y, gpytorch.likelihoods.FixedNoiseGaussianLikelihood(noise))
    theirs.kernel = gpytorch.kernels.LinearKernel().double()
    theirs.kernel.variance = 1.0
    posterior = theirs.eval()(new)
    ours = rba.FeatureProcess(4).fit(features, y[:, None], noise[:, None], rounds=0)
    torch.testing.assert_close(ours(new)[0][:, 0], posterior.mean, atol=1e-6, rtol=0)
    torch.testing.assert_close(ours.joint(new), posterior.covariance_matrix, atol=1e-6, rtol=0)


def test_eq_70_to_73_a_known_correlation_is_recovered():
    features, first, other = normal(600, 150), normal(150), normal(150)
    y = features @ torch.stack([first, -0.8 * first + 0.6 * other], 1) + normal(600, 2)
    task = rba.FeatureProcess(150, 2).fit(features, y, torch.ones(600, 2), rounds=5).task
    assert task[0, 1] / task.diagonal().prod().sqrt() == pytest.approx(-0.8, abs=0.06)
    apart = rba.FeatureProcess(150, 2, independent=True).fit(features, y, torch.ones(600, 2), 2)
    assert not apart.joint(features[:3])[:3, 3:].any()
    assert not rba.multitask_covariance(task, torch.ones(3, 3), independent=True)[:3, 3:].any()


def test_eq_71_em_finds_the_inverse_wishart_mode():
    features, y, noise = normal(20, 4), normal(20, 1), torch.ones(20, 1)

    def minus_log_posterior(task):
        evidence = stats.multivariate_normal(cov=task * (features @ features.T) + torch.eye(20))
        return -evidence.logpdf(y[:, 0]) - stats.invwishart.logpdf(task, 3, 1 / 4)

    mode = optimize.minimize_scalar(minus_log_posterior, bounds=(1e-3, 5)).x
    assert rba.FeatureProcess(4).fit(features, y, noise).task.item() == pytest.approx(
        mode, rel=1e-3
    )


def test_eq_74_to_78_the_global_scale():
    variance = 0.1 + normal(6000, 1).square()
    errors = 3 * variance.sqrt() * normal(6000, 1)
    scale = rba.GlobalScale().fit(errors[:3000], variance[:3000])()
    covered = errors[3000:].abs() < 1.96 * (scale * variance[3000:]).sqrt()
    assert covered.double().mean() == pytest.approx(0.95, abs=0.012)

    def posterior(s, power):
        z = (errors / variance.sqrt())[:5, 0]
        return s**power * stats.invgamma.pdf(s, 2) * stats.norm.pdf(z, 0, s**0.5).prod() * 1e8

    mass, first = (integrate.quad(posterior, 0, np.inf, (power,))[0] for power in (0, 1))
    assert rba.GlobalScale().fit(errors[:5], variance[:5])().item() == pytest.approx(
        first / mass, 1e-4
    )
