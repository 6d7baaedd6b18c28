"""Residual Bayesian Attention as a learner: the network, then the process on its features."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .. import rba
from ..distributions import Normal
from ..distributions.base import Array
from ..training import History
from .base import Rows, in_chunks, member_seeds
from .variational import Variational


class RBA(Variational):
    """Its ``options`` are a ``width``, and those of :class:`~uqlib.rba.RBANetwork`."""

    def build(self, rows: Rows) -> rba.RBANetwork:
        options, steps = dict(self.options), rows.x.shape[1] if rows.x.ndim == 3 else None
        columns = rows.sources or range(rows.x.shape[-1])
        tokenizer = rba.Tokenizer(columns, options.pop("width"), steps)
        return rba.RBANetwork(tokenizer, rows.y[0].size, **options)

    def fit(self, rows: Rows, seed: int) -> "Attending":
        drawn = super().fit(rows, seed)
        fitted = Attending(network := drawn.network, drawn.seeds, rows.y.shape[1:], drawn.history)
        if network.covariance:
            split = rows.split(member_seeds(seed)[0], self.validation_fraction)
            trained_on, held_out = (own.copy() for own in split)
            features, mean, aleatoric, epistemic = fitted.parts(rows.x)
            y, noise = torch.from_numpy(rows.y).view_as(mean).to(mean), aleatoric + epistemic
            network.process.fit(features[trained_on], y[trained_on], noise[trained_on])
            mean, latent = network.process(features[held_out])
            network.scale.fit(y[held_out] - mean, noise[held_out] + latent)
        return fitted


@dataclass
class Attending:
    """A fitted RBA, with the seeds of its draws and the shape of one row's targets."""

    network: Any
    seeds: Sequence[int]
    shape: tuple[int, ...]
    history: History | None = None

    def _run(self, function: Any, x: Array, seed: int | None = None) -> Tensor:
        """``function`` of the rows under one draw, or with no seed at the posterior mean."""
        rows = max(1, 2048 // self.network.tokenizer.n_tokens)
        with torch.no_grad(), rba.draw(self.network, seed, mean=seed is None):
            return in_chunks(function, x, self.network, rows)

    def parts(self, x: Array) -> list[Tensor]:
        """Features, the head's mean, and the two variances of Σ_y (Eq. 59, 65), on the device."""
        network, targets = self.network, len(self.network.head.bias.mean)
        joined = self._run(lambda rows: torch.cat(network.outputs(rows), 1), x).double()
        features, mean, noise = joined.tensor_split([-2 * targets, -targets], 1)
        means = [self._run(lambda rows: network.outputs(rows).mean, x, seed) for seed in self.seeds]
        epistemic = (torch.stack(means) - mean).square().mean(0)  # Eq. 60, from samples
        device = network.tokenizer.position.device
        return [part.to(device) for part in (features, mean, noise.square(), epistemic)]

    def predict(self, x: Array) -> Normal:
        features, mean, aleatoric, epistemic = self.parts(x)
        if self.network.covariance:
            (mean, latent), scale = self.network.process(features), self.network.scale()
            aleatoric, epistemic = scale * aleatoric, scale * (epistemic + latent)
        parts = (mean, aleatoric.sqrt(), epistemic.sqrt())
        return Normal(*(part.cpu().numpy().reshape(len(x), *self.shape) for part in parts))

    def covariance(self, x: Array, unit: Any) -> Array:
        """The joint covariance, for targets of that ``unit``. Its index is target × n + row."""
        features, _, aleatoric, epistemic = self.parts(x)
        matrix = (aleatoric + epistemic).T.flatten().diag()
        scale = matrix.new_tensor(np.ravel(unit))
        if self.network.covariance:
            matrix = rba.repair(matrix + self.network.process.joint(features), floor=1e-12)
            scale = scale * self.network.scale().sqrt()
        scale = scale.repeat_interleave(len(x))
        return (matrix * scale.outer(scale)).cpu().numpy()

    def attention(self, x: Array) -> Array:
        """The weights at the posterior mean: (n, blocks, heads, tokens, tokens)."""

        def weights(rows: Tensor) -> Tensor:
            tokens, found = self.network.tokenizer(rows), []
            for block in self.network.blocks:
                found.append(block.attention.branch.attend(tokens)[0].transpose(0, 1))
                tokens = block(tokens)
            return torch.stack(found, 1)

        return self._run(weights, x).numpy()

    def layer_variances(self, x: Array, seeds: Sequence[int]) -> dict[str, Array]:
        """At each residual sum, the variance of its input, by Eq. 52, and as sampled."""
        network = self.network
        layers = {
            f"block {number} {name}": layer
            for number, block in enumerate(network.blocks, 1)
            for name, layer in block.named_children()
        }
        if not layers:
            raise ValueError("This model has neither attention nor feed-forward layers.")

        def variances(rows: Tensor) -> Tensor:
            first: Any = 0
            second: Any = 0
            for seed in seeds:
                with rba.draw(network, seed):
                    tokens, trace = network.tokenizer(rows), []
                    for layer in layers.values():
                        branch = layer.branch(tokens)
                        trace.append(torch.stack([tokens, branch, layer.residual(tokens, branch)]))
                        tokens = layer.norm(trace[-1][2])
                traced = torch.stack(trace).double()
                first, second = first + traced / len(seeds), second + traced.square() / len(seeds)
            found = []
            for layer, mean, var in zip(layers.values(), first, (second - first**2).clamp_min(0)):
                formula = layer.residual.moments((mean[0], var[0]), (mean[1], var[1]))[1]
                found.append(torch.stack([var[0], formula, var[2]]).mean((2, 3)))
            return torch.stack(found).permute(2, 0, 1)

        return dict(zip(layers, self._run(variances, x).mean(0).numpy()))
