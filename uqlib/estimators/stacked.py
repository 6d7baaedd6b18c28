"""The base of the estimators whose members and copies train as one stack."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..distributions import Predictive
from ..networks import Head, HeadedMLP, PeriodicEmbedding, StackedMLP, select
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
        inputs, embedding = len(self.encoding_.x_shift), None
        if count := settings["n_frequencies"]:
            continuous = self.encoding_.continuous()
            embedding = PeriodicEmbedding(inputs, seeds, count, sd=1.0, continuous=continuous)
        sizes = (embedding.n_outputs if embedding else inputs, *hidden, head.n_outputs)
        body = StackedMLP(sizes, seeds, settings["dropout"])
        body.layers()[0][0].data[:, inputs:] *= 0.1  # any waves start small
        return HeadedMLP(body, head, settings["l2"], embedding)

    def _robust(self) -> bool:
        return self.get_params(deep=False)["n_frequencies"] > 0

    def _schedule(self, rows: int) -> Schedule:
        own = self.settings_
        if own["n_steps"]:
            return Schedule.one_cycle(own["n_steps"], rows, own["batch_size"], own["learning_rate"])
        return Schedule(own["max_epochs"], own["patience"], own["batch_size"], own["learning_rate"])

    def _train(self, copies: Sequence[Any], rows: Sequence[Rows]) -> None:
        alike = defaultdict(list)  # a stack's members must agree in their shapes
        for copy, own in zip(copies, rows):
            alike[own.x.shape, own.held_out, (*copy.encoding_.continuous(),)].append((copy, own))
        for pairs in alike.values():
            first, size = pairs[0][0], len(pairs[0][1].y)
            tables = {id(own): own for _, own in pairs}
            start = {key: place * size for place, key in enumerate(tables)}
            seeds, parts = [], []
            for copy, own in pairs:
                for seed in copy._member_seeds():
                    seeds.append(seed)
                    parts.append([start[id(own)] + part for part in copy._split(own, seed)])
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

    def _predictor(self) -> HeadedMLP:
        """The stack whose members' outputs make the prediction."""
        return self.network_

    def _distribution(self, x: Tensor) -> Predictive:
        network = self._predictor()
        rows = max(256, 4096 // network.members)
        return network.head.distribution(in_chunks(network.outputs, x, network, rows, axis=1))
