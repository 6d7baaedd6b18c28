"""The base of the estimators that maximise an ELBO, and the Bayesian MLP."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .. import rba
from ..distributions import LEVELS, Predictive
from ..distributions.base import Array
from ..networks import GaussianHead
from ..training import Schedule, seeded, train
from .base import Regressor, Rows, in_chunks


@dataclass(eq=False, repr=False, kw_only=True)
class VariationalRegressor(Regressor):
    """One network with a posterior over its weights, trained on a one-cycle schedule.

    Parameters
    ----------
    kl_weight
        The weight of the KL term. 1 is the true ELBO, under which a small table loses
        accuracy, so the default is tempered.
    n_steps
        Steps of Adam. By default 1,500, or 15 epochs if that is more.
    n_samples
        Draws of the weights at prediction. They are the same on every call.
    """

    quantiles: Sequence[float] = LEVELS
    kl_weight: float = 0.01
    n_steps: int | None = None
    n_samples: int = 16
    batch_size: int = 128
    learning_rate: float = 4e-3
    validation_fraction: float = 0.1
    random_state: Any = None
    device: str = "auto"
    verbose: bool = False

    def _build(self) -> nn.Module:
        """The network, drawn from PyTorch's global generator. It has a ``kl_scale``."""
        raise NotImplementedError

    def _finish(self, rows: Rows, trained_on: Array, held_out: Array) -> None:
        """Whatever follows the training of ``network_``."""

    def _schedule(self, rows: int) -> Schedule:
        steps = self.n_steps or max(1500, 15 * rows // self.batch_size)
        return Schedule.one_cycle(steps, rows, self.batch_size, self.learning_rate)

    def _network(self, seeds: Sequence[int]) -> Any:
        with seeded(seeds[0]):
            return self._build()

    def _train(self, copies: Sequence[Any], rows: Sequence[Rows]) -> None:
        for copy, own in zip(copies, rows):
            seeds = copy._member_seeds()
            trained_on, held_out = copy._split(own, seeds[0])
            copy.network_ = copy._network(seeds)
            copy.network_.kl_scale = self.kl_weight / len(trained_on)
            copy.history_ = train(
                copy.network_,
                (own.x, own.y),
                copy._schedule(len(trained_on)),
                rows=trained_on,
                validation_rows=held_out,
                seeds=seeds,
                device=self.device,
                verbose=self.verbose,
            )
            with torch.no_grad():
                copy._finish(own, trained_on, held_out)

    def _sample_seeds(self) -> list[int]:
        return self._member_seeds(self.settings_["n_samples"], purpose=1)


class _BayesianMLP(nn.Module):
    kl_scale = 0.0

    def __init__(self, sizes: Sequence[int], dropout: float):
        super().__init__()
        self.head, self.body = GaussianHead(), nn.Sequential()
        for shape in zip(sizes, sizes[1:]):
            self.body.extend([rba.BayesianLinear(*shape), nn.GELU(), nn.Dropout(dropout)])
        self.body.append(rba.BayesianLinear(sizes[-1], self.head.n_outputs))

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        with rba.draw(self, mean=not self.training) as joint:
            nll = self.head.loss(self.body(x), y).mean()
        return nll + self.kl_scale * joint.kl() if self.training else nll


@dataclass(eq=False, repr=False, kw_only=True)
class BayesianRegressor(VariationalRegressor):
    """A mean-field Bayesian MLP with a Gaussian head: the RBA paper's "BDL".

    It predicts the mixture of ``n_samples`` drawn networks. With ``max_epochs`` it trains for at
    most that many epochs at a constant rate, and not for ``n_steps``. ``patience`` stops it early.

    >>> import numpy as np
    >>> X = np.linspace(0, 1, 50)[:, None]
    >>> BayesianRegressor(n_steps=10).fit(X, X[:, 0]).predict_interval(X).shape
    (50, 2)
    """

    hidden_layer_sizes: Sequence[int] = (128, 128)
    dropout: float = 0.0
    max_epochs: int | None = None
    patience: int | None = None

    def _schedule(self, rows: int) -> Schedule:
        if self.max_epochs is None:
            return replace(super()._schedule(rows), patience=self.patience)
        return Schedule(self.max_epochs, self.patience, self.batch_size, self.learning_rate)

    def _build(self) -> nn.Module:
        hidden = np.atleast_1d(self.hidden_layer_sizes).tolist()
        return _BayesianMLP((len(self.encoding_.x_shift), *hidden), self.dropout)

    def _distribution(self, x: Tensor) -> Predictive:
        network, raw = self.network_, []
        for seed in self._sample_seeds():
            with rba.draw(network, seed):
                raw.append(in_chunks(network.body, x, network, 4096))
        return network.head.distribution(torch.stack(raw))
