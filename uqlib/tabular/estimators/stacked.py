"""The base of the estimators whose members and copies train as one stack."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from uqlib.networks import Head
from uqlib.training import Schedule

from ..learners import MLP, Learner
from .base import Regressor


class StackedRegressor(Regressor):
    """An MLP with a head. A subclass supplies the head.

    Parameters
    ----------
    hidden_layer_sizes
        The widths of the network's leaky ReLU layers.
    n_steps
        The length of Adam's one cycle of learning rates: by default 3,000, or 15 epochs if more.
    max_epochs, patience
        Give either, and no ``n_steps``, to train as the papers do: at a constant rate, for at most
        so many epochs (else 500), and until so many bring no better validation loss (else 30;
        ``None`` never stops early). Either way a member keeps its best weights.
    dropout
        The share of units dropped after each layer. ``"auto"`` is the papers' 0.1 with their
        schedule, and else none: a network learns quantiles that cover dropout's noise too.
    learning_rate
        ``"auto"`` is 0.001 with the papers' schedule, and else a peak of 0.004.
    batch_size
        The rows in a step.
    n_frequencies
        If above 0, give each numeric input this many learned sine and cosine pairs, started as
        ``RBARegressor`` starts its own.
    l2
        The weight of the sum of squared weights in the loss.
    validation_fraction
        The share of rows that each member holds out, unless ``fit`` is given validation rows.

    Attributes
    ----------
    network_ : HeadedMLP
    history_ : History
        The losses by epoch. It is not saved with the model.
    """

    _automatic: ClassVar[tuple[str, ...]] = ("dropout", "learning_rate", "max_epochs", "patience")
    _dropout = 0.0

    def _head(self) -> Head:
        raise NotImplementedError

    @property
    def _robust(self) -> bool:  # type: ignore[override]
        return self.settings_["n_frequencies"] > 0

    def _resolved(self) -> dict[str, Any]:
        own = self.settings_
        by_epoch = not own["n_steps"] and {own["max_epochs"], own["patience"]} != {"auto"}
        usual = (0.1, 1e-3, 500, 30) if by_epoch else (self._dropout, 4e-3, None, None)
        chosen = {k: value for k, value in zip(self._automatic, usual) if own[k] == "auto"}
        return own | chosen | {"by_epoch": by_epoch}

    def _schedule(self, rows: int) -> Schedule:
        own = self._resolved()
        batch_size, rate = own["batch_size"], own["learning_rate"]
        if own["by_epoch"]:
            return Schedule(own["max_epochs"], own["patience"], batch_size, rate)
        steps = own["n_steps"] or max(3000, 15 * rows // batch_size)
        cycle = Schedule.one_cycle(steps, rows, batch_size, rate)
        return cycle if own["n_steps"] else replace(cycle, patience=cycle.max_epochs // 2 + 1)

    def _learner(self, rows: int) -> Learner:
        own = self._resolved()
        same = {k: own[k] for k in ("dropout", "l2", "validation_fraction", "device", "verbose")}
        same.update(members=own.get("n_members", 1), passes=own.get("n_passes", 0))
        hidden = np.ravel(own["hidden_layer_sizes"]).tolist()
        return MLP(self._head(), self._schedule, hidden, frequencies=own["n_frequencies"], **same)
