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
        The widths of the network's leaky ReLU layers.
    n_steps
        The length of Adam's one cycle of learning rates: by default 3,000, or 15 epochs if more.
    max_epochs
        Give this or ``patience``, and no ``n_steps``, to train as the papers do: at a constant
        rate, for at most so many epochs (else 500). Either way a member keeps its best weights.
    patience
        Training as the papers do stops after so many epochs without a better validation loss
        (else 30). ``None`` never stops early.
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
