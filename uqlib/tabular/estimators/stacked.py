"""The base of the estimators whose members and copies train as one stack."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from uqlib.networks import Head
from uqlib.training import Schedule

from ..learners import MLP, Learner
from .base import Regressor

#: What ``"auto"`` means when training as the papers do, and otherwise.
PAPERS_TRAINING: dict = {"dropout": 0.1, "learning_rate": 1e-3, "max_epochs": 500, "patience": 30}
ONE_CYCLE: dict = {"learning_rate": 4e-3, "max_epochs": None, "patience": None}
#: A default cycle is long enough for a small data set to converge, and a large one to be seen.
FEWEST_STEPS, FEWEST_EPOCHS = 3000, 15


class StackedRegressor(Regressor):
    """An MLP with a head. A subclass supplies the head.

    Parameters
    ----------
    hidden_layer_sizes
        The widths of the network's hidden layers, which use the leaky ReLU.
    n_steps
        The number of training steps. By default the network trains with Adam on a one-cycle
        schedule, in which the learning rate rises and then falls to zero, for 3,000 steps or 15
        epochs, whichever is longer.
    max_epochs
        To train as the papers do, give this or ``patience``, and leave out ``n_steps``. The
        learning rate is then constant, and training lasts at most this many epochs (500 if you give
        only ``patience``). With either schedule, a network keeps the weights that had the best
        validation loss.
    patience
        With the papers' schedule, training stops after this many epochs without a better validation
        loss (30 if you give only ``max_epochs``). ``None`` never stops early.
    dropout
        The share of units that dropout sets to 0 after each hidden layer. ``"auto"`` is 0.1 with
        the papers' schedule. Otherwise it is 0, unless the method needs dropout to predict, because
        a network that trains with dropout widens its quantiles to cover the dropout's noise too.
    learning_rate
        Adam's learning rate. ``"auto"`` is a constant 0.001 with the papers' schedule, and
        otherwise a peak of 0.004.
    batch_size
        The number of rows in each training step.
    n_frequencies
        If above 0, each numeric input also enters through this many pairs of a sine and a cosine
        with learned frequencies, as in ``RBARegressor``. They help the network to follow sharp
        changes.
    l2
        The strength of the L2 penalty: the loss gains this times the sum of the squared weights.
    validation_fraction
        The share of rows that each network holds out for validation, unless you give ``X_val``.

    Attributes
    ----------
    network_ : HeadedMLP
    history_ : History
        The training and validation loss of each epoch. It is not saved with the model.
    """

    _automatic: ClassVar[tuple[str, ...]] = ("dropout", "learning_rate", "max_epochs", "patience")
    _dropout = 0.0

    def _head(self) -> Head:
        raise NotImplementedError

    @property
    def _robust(self) -> bool:  # type: ignore[override]
        return self.settings_["n_frequencies"] > 0

    def _resolved(self) -> dict[str, Any]:
        """The settings, with a value for each ``"auto"``, and whether to train ``by_epoch``."""
        settings = self.settings_
        epochs_are_given = {settings["max_epochs"], settings["patience"]} != {"auto"}
        by_epoch = epochs_are_given and not settings["n_steps"]
        defaults = PAPERS_TRAINING if by_epoch else ONE_CYCLE | {"dropout": self._dropout}
        chosen = {name: value for name, value in defaults.items() if settings[name] == "auto"}
        return settings | chosen | {"by_epoch": by_epoch}

    def _schedule(self, rows: int) -> Schedule:
        settings = self._resolved()
        batch_size, rate = settings["batch_size"], settings["learning_rate"]
        if settings["by_epoch"]:
            return Schedule(settings["max_epochs"], settings["patience"], batch_size, rate)
        steps = settings["n_steps"] or max(FEWEST_STEPS, FEWEST_EPOCHS * rows // batch_size)
        cycle = Schedule.one_cycle(steps, rows, batch_size, rate)
        return cycle if settings["n_steps"] else replace(cycle, patience=cycle.max_epochs // 2 + 1)

    def _learner(self, rows: int) -> Learner:
        settings = self._resolved()
        same_names = "dropout", "l2", "validation_fraction", "device", "verbose"
        return MLP(
            self._head(),
            self._schedule,
            np.ravel(settings["hidden_layer_sizes"]).tolist(),
            members=settings.get("n_members", 1),
            passes=settings.get("n_passes", 0),
            frequencies=settings["n_frequencies"],
            **{name: settings[name] for name in same_names},
        )
