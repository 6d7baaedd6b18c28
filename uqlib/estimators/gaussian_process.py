"""A Gaussian process baseline, on GPyTorch."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from tqdm.auto import tqdm

from ..distributions import LEVELS, Normal
from ..training import resolve_device
from .base import Regressor, Rows, in_chunks


class _Process(nn.Module):
    """A Matérn-5/2 process, held as its posterior at a set of points Z.

    With L the Cholesky factor of K_ZZ and φ(x) = L⁻¹ k(Z, x), it is a linear model in φ plus the
    variance that Z cannot explain (Titsias 2009). When Z is every training row that is exact.
    """

    points: Tensor
    root: Tensor
    weights: Tensor
    precision_root: Tensor

    def __init__(self, n_inputs: int):
        from gpytorch import constraints, kernels, likelihoods  # slow to import, and rarely used

        super().__init__()
        # Bounded, so that a line search cannot step to a singular matrix.
        lengths = constraints.Interval(1e-2, 1e3, initial_value=n_inputs**0.5)
        self.kernel = kernels.ScaleKernel(
            kernels.MaternKernel(ard_num_dims=n_inputs, lengthscale_constraint=lengths),
            outputscale_constraint=constraints.Interval(1e-4, 1e3, initial_value=1.0),
        )
        noise = constraints.Interval(1e-5, 10.0, initial_value=0.1)
        self.likelihood = likelihoods.GaussianLikelihood(noise_constraint=noise)
        for name in ("points", "root", "weights", "precision_root"):
            self.register_buffer(name, torch.empty(0))
        self.double()

    def tune(self, x: Tensor, y: Tensor, points: Tensor | None, steps: int) -> None:
        """Maximise the marginal likelihood, or its lower bound at inducing ``points``."""
        import gpytorch

        kernel = self.kernel
        if points is not None:
            kernel = gpytorch.kernels.InducingPointKernel(kernel, points, self.likelihood)

        class Model(gpytorch.models.ExactGP):
            def forward(self, x: Tensor) -> Any:
                return gpytorch.distributions.MultivariateNormal(x.new_zeros(len(x)), kernel(x))

        model = Model(x, y, self.likelihood)
        model.kernel = kernel
        evidence = gpytorch.mlls.ExactMarginalLogLikelihood(self.likelihood, model.train())
        optimiser = torch.optim.LBFGS(
            self.parameters(), max_iter=steps, tolerance_change=1e-4, line_search_fn="strong_wolfe"
        )

        def closure() -> Tensor:
            optimiser.zero_grad()
            loss = -evidence(model(x), y)
            loss.backward(inputs=list(self.parameters()))
            return loss.detach()

        with gpytorch.settings.fast_computations(False, False, False):  # exact, and not random
            optimiser.step(closure)

    def _features(self, x: Tensor) -> Tensor:
        # The distances are centred on the first argument, so rows do not affect one another.
        cross = self.kernel(self.points, x).to_dense()
        return torch.linalg.solve_triangular(self.root, cross, upper=False)

    @torch.no_grad()
    def condition(self, x: Tensor, y: Tensor, points: Tensor) -> None:
        """Set the posterior from every row, a chunk at a time."""
        precision = torch.eye(len(points), dtype=x.dtype, device=x.device)
        jitter = 1e-10 * self.kernel.outputscale * precision
        self.points, moment = points, x.new_zeros(len(points), 1)
        self.root = torch.linalg.cholesky(self.kernel(points).to_dense() + jitter)
        for x_part, y_part in zip(x.split(2048), y.split(2048)):
            features = self._features(x_part)
            precision += features @ features.T / self.likelihood.noise
            moment += features @ y_part[:, None] / self.likelihood.noise
        self.precision_root = torch.linalg.cholesky(precision)
        self.weights = torch.cholesky_solve(moment, self.precision_root)[:, 0]

    def forward(self, x: Tensor) -> Tensor:
        """(rows, 3): the mean, and the aleatoric and epistemic standard deviations."""
        features = self._features(x.double())
        unexplained = (self.kernel.outputscale - features.square().sum(0)).clamp_min(0)
        doubt = torch.linalg.solve_triangular(self.precision_root, features, upper=False)
        latent, noise = unexplained + doubt.square().sum(0), self.likelihood.noise.expand(len(x))
        return torch.stack([self.weights @ features, noise.sqrt(), latent.sqrt()], 1)


@dataclass(eq=False, repr=False, kw_only=True)
class GaussianProcessRegressor(Regressor):
    """A Gaussian process with a Matérn-5/2 kernel, a length scale per input and constant noise.

    Up to twice ``n_inducing`` rows it is exact. Beyond that it takes ``n_inducing`` rows at random
    as inducing points, tunes the kernel on at most eight times as many, and conditions on all.
    ``n_steps`` limits L-BFGS. It needs no validation rows, and trains on any that it is given.
    A saved model contains the standardised inputs of its inducing rows.

    >>> X = np.linspace(0, 3, 30)[:, None]
    >>> GaussianProcessRegressor().fit(X, np.sin(X[:, 0])).predict([[1.0]]).round(2)
    array([0.84])
    """

    quantiles: Sequence[float] = LEVELS
    n_inducing: int = 512
    n_steps: int = 40
    random_state: Any = None
    device: str = "auto"
    verbose: bool = False

    def _network(self, seeds: Sequence[int]) -> _Process:
        return _Process(len(self.encoding_.x_shift))

    def _train(self, copies: Sequence[Any], rows: Sequence[Rows]) -> None:
        device = resolve_device(self.device)
        for copy, own in tqdm(zip(copies, rows), total=len(rows), disable=not self.verbose):
            order = np.random.default_rng(copy.seed_).permutation(len(own.y))
            x, y = (part[order].to(device, torch.float64) for part in (own.x, own.y))
            exact, some = len(x) <= 2 * self.n_inducing, slice(8 * self.n_inducing)
            points = x[some].unique(dim=0)
            if not exact:
                points = points[np.random.default_rng(copy.seed_).permutation(len(points))]
                points = points[: self.n_inducing]
            process = copy._network([]).to(device)
            process.tune(x[some], y[some], None if exact else points.clone(), self.n_steps)
            process.condition(x, y, points)
            copy.network_ = process.eval()

    def _distribution(self, x: Tensor) -> Normal:
        return Normal(*in_chunks(self.network_, x, self.network_, 2048).numpy().T)
