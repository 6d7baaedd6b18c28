"""The base of the estimators whose members and copies train as one stack."""

import numpy as np

from ..learners import MLP, Learner
from ..networks import Head
from ..training import Schedule
from .base import Regressor


class StackedRegressor(Regressor):
    """An MLP with a head. A subclass supplies the head.

    Parameters
    ----------
    quantiles
        The levels of ``predict_quantiles``. A quantile model is trained at these alone.
    hidden_layer_sizes, dropout
        The network: leaky ReLU layers, each followed by dropout.
    batch_size, learning_rate, max_epochs
        For Adam.
    patience
        Epochs without a better validation loss before a member stops; ``None`` never stops
        early. Either way a member keeps its best weights.
    n_steps
        If given, train for one cycle of this many steps, as ``RBARegressor`` does, in place of
        ``max_epochs`` and ``patience``.
    n_frequencies
        If above 0, give each numeric input this many learned sine and cosine pairs, started as
        ``RBARegressor`` starts its own.
    l2
        The weight of the sum of squared weights in the loss.
    validation_fraction
        The share of rows that each member holds out, unless ``fit`` is given validation rows.
    random_state, device, verbose
        The seed; ``"cpu"``, ``"cuda"``, or ``"auto"`` for a GPU only if the fit is large enough
        to gain; whether to show a progress bar.

    Attributes
    ----------
    network_ : HeadedMLP
    history_ : History
        The losses by epoch. It is not saved with the model.
    """

    def _head(self) -> Head:
        raise NotImplementedError

    @property
    def _robust(self) -> bool:  # type: ignore[override]
        return self.settings_["n_frequencies"] > 0

    def _schedule(self, rows: int) -> Schedule:
        own = self.settings_
        if own["n_steps"]:
            return Schedule.one_cycle(own["n_steps"], rows, own["batch_size"], own["learning_rate"])
        return Schedule(own["max_epochs"], own["patience"], own["batch_size"], own["learning_rate"])

    def _learner(self, rows: int) -> Learner:
        own = self.settings_
        same = {k: own[k] for k in ("dropout", "l2", "validation_fraction", "device", "verbose")}
        same.update(members=own.get("n_members", 1), passes=own.get("n_passes", 0))
        hidden = np.ravel(own["hidden_layer_sizes"]).tolist()
        return MLP(self._head(), self._schedule, hidden, frequencies=own["n_frequencies"], **same)
