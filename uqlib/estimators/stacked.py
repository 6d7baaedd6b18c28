"""The base of the estimators whose members and copies train as one stack."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..distributions import Predictive
from ..networks import Head, HeadedMLP, StackedMLP, select
from ..training import Schedule, train
from .base import Regressor, Rows, in_chunks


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
    l2
        The weight of the sum of squared weights in the loss.
    validation_fraction
        The share of rows that each member holds out, unless ``fit`` is given validation rows.
    random_state, device, verbose
        The seed; ``"auto"``, ``"cpu"`` or ``"cuda"``; whether to show a progress bar.

    Attributes
    ----------
    network_ : HeadedMLP
    history_ : History
        The losses by epoch. It is not saved with the model.
    """

    def _head(self) -> Head:
        raise NotImplementedError

    def _network(self, seeds: Sequence[int]) -> HeadedMLP:
        head, settings = self._head(), self.settings_
        hidden = np.atleast_1d(settings["hidden_layer_sizes"]).tolist()
        sizes = (len(self.encoding_.x_shift), *hidden, head.n_outputs)
        return HeadedMLP(StackedMLP(sizes, seeds, settings["dropout"]), head, settings["l2"])

    def _schedule(self, rows: int) -> Schedule:
        names = ("max_epochs", "patience", "batch_size", "learning_rate")
        return Schedule(**{name: self.settings_[name] for name in names})

    def _train(self, copies: Sequence[Any], rows: Sequence[Rows]) -> None:
        alike = defaultdict(list)  # a stack's members must agree in their shapes
        for copy, own in zip(copies, rows):
            alike[own.x.shape, own.held_out].append((copy, own))
        for pairs in alike.values():
            first, size = pairs[0][0], len(pairs[0][1].y)
            tables = {id(own): own for _, own in pairs}
            start = {key: place * size for place, key in enumerate(tables)}
            seeds, parts = [], []
            for copy, own in pairs:
                seeds += copy._member_seeds()
                parts += [[start[id(own)] + r for r in pair] for pair in copy._member_rows(own)]
            network = first._network(seeds)
            history = train(
                network,
                [torch.cat(both) for both in zip(*((own.x, own.y) for own in tables.values()))],
                first._schedule(len(parts[0][0])),
                rows=np.stack([part[0] for part in parts]),
                validation_rows=np.stack([part[1] for part in parts]),
                seeds=seeds,
                device=self.device,
                verbose=self.verbose,
            )
            for (copy, _), members in zip(pairs, np.split(np.arange(len(seeds)), len(pairs))):
                own_members = members.tolist()
                copy.network_, copy.history_ = select(network, own_members), history.of(own_members)

    def _member_rows(self, rows: Rows) -> list:
        """Each member's training and validation rows."""
        return [self._split(rows, seed) for seed in self._member_seeds()]

    def _predictor(self) -> HeadedMLP:
        """The stack whose members' outputs make the prediction."""
        return self.network_

    def _distribution(self, x: Tensor) -> Predictive:
        network = self._predictor()
        rows = max(256, 4096 // network.members)
        return network.head.distribution(in_chunks(network.outputs, x, network, rows, axis=1))
