"""Residual Bayesian Attention as an estimator."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from .. import rba
from ..distributions import Normal
from ..distributions.base import Array
from .base import Rows, in_chunks
from .variational import VariationalRegressor

#: A joint covariance of this many values takes 800 MB.
MOST_JOINT_VALUES = 10_000


@dataclass(eq=False, repr=False, kw_only=True)
class RBARegressor(VariationalRegressor):
    """Residual Bayesian Attention (Chen, Guan and Azzam 2025), as we reconstruct it.

    ``X`` is a table of at most 200 columns, or windows (rows, steps, inputs) of at most 200 steps.
    ``y`` may hold several targets; results then have an axis for them after the rows.

    The network is trained on the ELBO. A Gaussian process on its features then makes the
    prediction, and the validation rows set a global scale on its variance. The epistemic spread
    need not grow away from the data, since LayerNorm bounds the features.

    Parameters
    ----------
    width, n_blocks, n_heads, rank
        The size of a token, the depth, the attention heads, and the number of features φ.
    attention, feedforward, covariance
        The paper's three parts. ``False`` leaves one out.
    independent_targets
        Whether K_task is diagonal.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(50, 3))
    >>> model = RBARegressor(n_steps=5).fit(X, X[:, :2])
    >>> model.predict_interval(X).shape, model.attention_weights(X).shape
    ((50, 2, 2), (50, 2, 4, 3, 3))
    """

    width: int = 32
    n_blocks: int = 2
    n_heads: int = 4
    rank: int = 32
    attention: bool = True
    feedforward: bool = True
    covariance: bool = True
    independent_targets: bool = False

    _takes_series: ClassVar[bool] = True

    def _robust(self) -> bool:
        return True

    def _build(self) -> nn.Module:
        encoding = self.encoding_
        sizes = [column["inputs"] for column in encoding.columns if column["kind"] != "unused"]
        columns = np.repeat(np.arange(len(sizes)), sizes).tolist()
        names = "n_blocks n_heads rank attention feedforward covariance independent_targets"
        return rba.RBANetwork(
            rba.Tokenizer(columns, self.width, encoding.steps),
            np.size(encoding.y_shift),
            **{name: getattr(self, name) for name in names.split()},
        )

    def _run(self, function: Any, x: Tensor) -> Tensor:
        rows = max(1, 2048 // self.network_.tokenizer.n_tokens)
        return in_chunks(function, x, self.network_, rows)

    def _parts(self, x: Tensor) -> list[Tensor]:
        """Features, the head's mean, and the two variances of Σ_y (Eq. 59, 65), on the device."""
        network, means = self.network_, []
        with rba.draw(network, mean=True):
            joined = self._run(lambda rows: torch.cat(network.outputs(rows), 1), x).double()
        features, rest = joined.tensor_split([self.settings_["rank"]], 1)
        mean, noise = rest.chunk(2, 1)
        for seed in self._sample_seeds():  # Eq. 60, from samples
            with rba.draw(network, seed):
                means.append(self._run(lambda rows: network.outputs(rows).mean, x))
        epistemic = (torch.stack(means) - mean).square().mean(0)
        device = network.tokenizer.position.device
        return [part.to(device) for part in (features, mean, noise.square(), epistemic)]

    def _finish(self, rows: Rows, trained_on: Array, held_out: Array) -> None:
        if self.covariance:
            features, mean, aleatoric, epistemic = self._parts(rows.x)
            y, noise, process = (
                rows.y.view_as(mean).to(mean),
                aleatoric + epistemic,
                self.network_.process,
            )
            process.fit(features[trained_on], y[trained_on], noise[trained_on])
            mean, latent = process(features[held_out])
            self.network_.scale.fit(y[held_out] - mean, noise[held_out] + latent)

    def _distribution(self, x: Tensor) -> Normal:
        features, mean, aleatoric, epistemic = self._parts(x)
        if self.network_.covariance:
            (mean, latent), scale = self.network_.process(features), self.network_.scale()
            aleatoric, epistemic = scale * aleatoric, scale * (epistemic + latent)
        shape = (len(x), *np.shape(self.encoding_.y_shift))
        parts = (mean, aleatoric.sqrt(), epistemic.sqrt())
        return Normal(*(part.cpu().numpy().reshape(shape) for part in parts))

    @torch.no_grad()
    def predict_covariance(self, X: Any) -> Array:
        """The joint predictive covariance of these rows, noise included and before ``calibrate``.

        It is (n, n), or (nT, nT) for T targets, with the index target × n + row.
        """
        x, network = self._inputs(X), self.network_
        if len(x) * np.size(self.encoding_.y_shift) > MOST_JOINT_VALUES:
            raise ValueError(
                f"A joint covariance takes at most {MOST_JOINT_VALUES} rows × targets, since it "
                "grows with their square. Ask for fewer rows, or use predict_uncertainty."
            )
        features, _, aleatoric, epistemic = self._parts(x)
        matrix = (aleatoric + epistemic).T.flatten().diag()
        scale = matrix.new_tensor(self.encoding_.y_scale).reshape(-1)
        if network.covariance:
            matrix = rba.repair(matrix + network.process.joint(features), floor=1e-12)
            scale = scale * network.scale().sqrt()
        scale = scale.repeat_interleave(len(x))
        return (matrix * scale.outer(scale)).cpu().numpy()

    @torch.no_grad()
    def attention_weights(self, X: Any) -> Array:
        """Attention at the posterior mean: (n, blocks, heads, tokens, tokens); rows sum to 1."""
        x, network = self._inputs(X), self.network_
        if not self.settings_["attention"]:
            raise ValueError("This model was fitted with attention=False, so it has no weights.")

        def weights(rows: Tensor) -> Tensor:
            tokens, found = network.tokenizer(rows), []
            for block in network.blocks:
                found.append(block.attention.branch.attend(tokens)[0].transpose(0, 1))
                tokens = block(tokens)
            return torch.stack(found, 1)

        with rba.draw(network, mean=True):
            return self._run(weights, x).numpy()

    @torch.no_grad()
    def layer_variances(self, X: Any, n_samples: int = 100) -> pd.DataFrame:
        """The variance over weight draws at each residual sum, before LayerNorm rescales it.

        The columns are that of the layer's ``input``, that of the sum by ``equation_52``, and that
        of the sum as ``sampled``. Each is a mean over rows, tokens and features.
        """
        x, network = self._inputs(X), self.network_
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
            for seed in self._member_seeds(n_samples, purpose=1):
                with rba.draw(network, seed):
                    tokens, trace = network.tokenizer(rows), []
                    for layer in layers.values():
                        branch = layer.branch(tokens)
                        trace.append(torch.stack([tokens, branch, layer.residual(tokens, branch)]))
                        tokens = layer.norm(trace[-1][2])
                traced = torch.stack(trace).double()
                first, second = first + traced / n_samples, second + traced.square() / n_samples
            found = []
            for layer, mean, var in zip(layers.values(), first, (second - first**2).clamp_min(0)):
                formula = layer.residual.moments((mean[0], var[0]), (mean[1], var[1]))[1]
                found.append(torch.stack([var[0], formula, var[2]]).mean((2, 3)))
            return torch.stack(found).permute(2, 0, 1)

        table = self._run(variances, x).mean(0).numpy()
        return pd.DataFrame(table, list(layers), ["input", "equation_52", "sampled"])
