"""MLPs with a head. Members, seeds and folds that agree in their shapes train as one stack."""

import copy
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch

from uqlib.distributions import Predictive
from uqlib.distributions.base import Array
from uqlib.networks import Head, HeadedMLP, PeriodicEmbedding, StackedMLP, WhitenedEmbedding, select
from uqlib.training import History, Schedule, train

from .base import Job, Learner, Rows, Team, device_for, in_chunks, member_seeds


def _outputs(network: HeadedMLP, x: Array) -> torch.Tensor:
    return in_chunks(network.outputs, x, network, max(256, 4096 // network.members), axis=1)


@dataclass
class Networks:
    """One job's members. With ``passes``, the first predicts through a mask from each seed."""

    network: HeadedMLP
    passes: Sequence[int] = ()
    history: History | None = None

    def predict(self, x: Array) -> Predictive:
        own: Any = self.network
        if self.passes:
            own = HeadedMLP(own.body.thinned(self.passes), own.head, embedding=own.embedding)
        return own.head.distribution(_outputs(own, x))


@dataclass
class Stack:
    """A team whose jobs, of ``size`` members each, are still one network."""

    network: HeadedMLP
    size: int
    history: Any = None

    @property
    def predictors(self) -> list[Networks]:
        places = np.arange(self.network.members).reshape(-1, self.size).tolist()
        return [Networks(select(self.network, own), (), self.history.of(own)) for own in places]

    def predict_all(self, x: Array) -> Predictive:
        raw = _outputs(self.network, x).unflatten(0, (-1, self.size))
        return self.network.head.distribution(raw.transpose(0, 1).flatten(1, 2))


@dataclass
class MLP(Learner):
    """Multilayer perceptrons with a head.

    Parameters
    ----------
    head
        Reads the outputs.
    hidden, activation, dropout
        The layers' widths, and the rest as for :class:`~uqlib.networks.StackedMLP`.
    members
        How many networks. ``None`` is a single one that takes its job's seed as it is.
    passes
        If above 0, predict through so many dropout masks.
    l2
        The weight of the sum of squared weights in the loss.
    frequencies, spreads
        How many waves of each continuous input to add, and the spreads that they start with.
    whiten
        Whether to add the inputs with their correlations taken out.
    validation_fraction, device, verbose
        As for the estimators.
    """

    head: Head
    schedule: Callable[[int], Schedule]  #: for so many training rows
    hidden: Sequence[int] = (128, 128)
    members: int | None = 1
    activation: str = "leaky_relu"
    dropout: float = 0.0
    passes: int = 0
    l2: float = 0.0
    frequencies: int = 0
    spreads: Any = field(default=1.0, compare=False)
    whiten: bool = False
    validation_fraction: float = 0.1
    device: str = "auto"
    verbose: bool = False
    #: The schedule on which to start again, if most members did best in its second half.
    longer: Callable[[int], Schedule] | None = None

    def fit(self, rows: Rows, seed: int) -> Networks:
        return self.fit_together([Job(self, rows, seed)]).predictors[0]

    @classmethod
    def fit_together(cls, jobs: Sequence[Job]) -> Any:
        alike, learners = defaultdict(list), [job.learner for job in jobs]
        for place, (learner, rows, seed) in enumerate(jobs):
            sizes = (*map(len, rows.split(seed, learner.validation_fraction)), *rows.x.shape)
            shared = learners.index(learner), learner.whiten and id(rows.x)
            alike[sizes, shared, str(rows.continuous)].append(place)
        stacks = [(own, learners[own[0]]._train([jobs[i] for i in own])) for own in alike.values()]
        if len(stacks) == 1 and not learners[0].passes:
            return stacks[0][1]
        found = {i: one for places, stack in stacks for i, one in zip(places, stack.predictors)}
        passes = [member_seeds(job.seed, job.learner.passes, purpose=1) for job in jobs]
        return Team([replace(found[i], passes=own) for i, own in enumerate(passes)])

    def _network(self, rows: Rows, seeds: list[int], spreads: list) -> HeadedMLP:
        inputs, count = rows.x.shape[1], self.frequencies
        sd = [np.broadcast_to(own, count) for own in spreads]
        waves: Any = None
        if self.whiten:
            waves = WhitenedEmbedding(inputs, seeds, count, sd, 0.3, rows.continuous)
            waves.adapt(torch.from_numpy(rows.x[: len(rows.x) - rows.held_out]))
        elif count:
            waves = PeriodicEmbedding(inputs, seeds, count, sd, continuous=rows.continuous)
        sizes = (waves.n_outputs if waves else inputs, *self.hidden, self.head.n_outputs)
        body = StackedMLP(sizes, seeds, self.dropout, self.activation)
        if not self.whiten:  # any waves start small, as the whitened embedding's gain makes them
            body.layers()[0][0].data[:, inputs:] *= 0.1
        return HeadedMLP(body, copy.deepcopy(self.head), self.l2, waves)

    def _train(self, jobs: Sequence[Job]) -> Stack:
        tables = {(id(rows.x), id(rows.y)): (rows.x, rows.y) for _, rows, _ in jobs}
        seeds, spreads, parts = [], [], []
        for learner, rows, seed in jobs:
            start = list(tables).index((id(rows.x), id(rows.y))) * len(rows.y)
            for own in member_seeds(seed, self.members) if self.members else [seed]:
                seeds.append(own)
                spreads.append(learner.spreads)
                parts.append([start + part for part in rows.split(own, self.validation_fraction)])
        network = self._network(jobs[0].rows, seeds, spreads)
        trained_on, held_out = map(np.stack, zip(*parts))
        schedule = self.schedule(trained_on.shape[1])
        data = [torch.from_numpy(np.concatenate(own)) for own in zip(*tables.values())]
        history = train(
            network,
            data,
            schedule,
            rows=trained_on,
            validation_rows=held_out,
            seeds=seeds,
            device=device_for(self.device, network, schedule.batch_size),
            verbose=self.verbose,
        )
        if self.longer and np.median(history.best_epoch + 1) > schedule.max_epochs / 2:
            return replace(self, schedule=self.longer, longer=None)._train(jobs)
        return Stack(network, self.members or 1, history)
