"""The base of the estimators that maximise an ELBO, and the Bayesian MLP."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from uqlib.distributions import LEVELS
from uqlib.training import Schedule

from ..learners import Learner
from ..learners.variational import Variational
from .base import Regressor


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
    batch_size, learning_rate
        The rows in a step, and the peak of Adam's rate.
    validation_fraction
        The share of rows held out, unless ``fit`` is given validation rows.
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
    bounds: Any = None

    def _schedule(self, rows: int) -> Schedule:
        steps = self.n_steps or max(1500, 15 * rows // self.batch_size)
        return Schedule.one_cycle(steps, rows, self.batch_size, self.learning_rate)

    def _variational(self, kind: type[Variational], **options: Any) -> Any:
        shared = self.kl_weight, self.n_samples, self.validation_fraction, self.device, self.verbose
        return kind(self._schedule, options, *shared)


@dataclass(eq=False, repr=False, kw_only=True)
class BayesianRegressor(VariationalRegressor):
    """A mean-field Bayesian MLP with a Gaussian head: the RBA paper's "BDL".

    It predicts the mixture of ``n_samples`` drawn networks.

    Parameters
    ----------
    hidden_layer_sizes, dropout
        The widths of its layers, and the share of their units that training drops.
    max_epochs
        If given, train for at most so many epochs at a constant rate, and not for ``n_steps``.
    patience
        If given, stop after so many epochs without a better validation loss.

    Examples
    --------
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

    def _learner(self, rows: int) -> Learner:
        hidden = np.ravel(self.hidden_layer_sizes).tolist()
        return self._variational(Variational, hidden=hidden, dropout=self.dropout)
