"""What a learner is given, and what it gives back."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from uqlib.distributions import Predictive
from uqlib.distributions.base import Array, concatenate
from uqlib.distributions.composed import on_levels
from uqlib.training import resolve_device


@dataclass
class Rows:
    """Standardised rows."""

    x: Any
    y: Any  #: the targets
    held_out: int = 0  #: how many rows at the end are validation rows that the user chose
    continuous: Sequence[int] | None = None  #: the inputs that are not indicators or cycles
    sources: Sequence[int] | None = None  #: each input's column, since a category takes several
    fold: tuple[Array, Array] | None = None  #: in cross-fitting, the rows to train and to validate
    weight: Array | None = None  #: how much each row counts; the mean is 1
    groups: Array | None = None  #: rows of one number, from 0, stay on one side of any split

    def parts(self, seed: int = 0, fraction: float = 0) -> tuple[Array, Array]:
        """The rows to train and to validate. If none were set aside, a ``fraction`` is drawn.

        Their sizes do not depend on the seed, so that networks can share a stack. For that, a
        few rows may repeat where there are groups.
        """
        n, held_out = len(self.y), self.held_out
        if self.fold:
            return self.fold
        order = np.arange(n) if held_out else np.random.default_rng(seed).permutation(n)
        if not held_out and fraction:
            held_out = min(max(1, round(fraction * n)), n - 1)
            if self.groups is not None:
                rank = np.random.default_rng(seed).permutation(self.groups.max() + 1)[self.groups]
                apart = rank <= min(np.sort(rank)[held_out - 1], rank.max() - 1)
                train, apart = order[~apart[order]], order[apart[order]]
                return np.resize(train, n - held_out), np.resize(apart, held_out)
        return order[: n - held_out], order[n - held_out :]

    def split(self, seed: int = 0, fraction: float = 0) -> tuple[Array, Array]:
        """:meth:`parts`, with each row repeated in proportion to any ``weight``."""
        train, held_out = self.parts(seed, fraction)
        if self.weight is None:
            return train, held_out
        source, times = np.random.default_rng(seed), 4 if len(self.y) < 100_000 else 1
        return resampled(train, self.weight, times, source), resampled(
            held_out, self.weight, times, source
        )

    @property
    def training(self) -> tuple[Array, Array]:
        """The inputs and targets that may be trained on."""
        rows = np.sort(self.split()[0])
        return self.x[rows], self.y[rows]

    def distinct(self, seed: int, most: int) -> tuple[Array, Array]:
        """Up to ``most`` training rows, with no copies among them, and the weight of each."""
        used = np.unique(self.parts()[0])
        if len(used) > most:
            used = np.random.default_rng(seed).choice(used, most, replace=False)
        weight = np.ones(len(used)) if self.weight is None else self.weight[used]
        if self.groups is not None:
            keys = row_hashes(np.column_stack([self.x[used], self.groups[used]]), self.y[used])
            first, copy_of = np.unique(keys, return_index=True, return_inverse=True)[1:]
            used, weight = used[first], np.bincount(copy_of, weight)
        return used, weight / weight.mean()


def resampled(rows: Array, weight: Array, times: int, source: np.random.Generator) -> Array:
    """So many ``times`` as many rows, each within one of its share by weight."""
    if not len(rows):
        return rows
    ends, size = np.cumsum(weight[rows]), times * len(rows)
    return rows[np.searchsorted(ends, (np.arange(size) + source.random()) / size * ends[-1])]


def row_hashes(*arrays: Array) -> Array:
    """A number for each row, which is equal where the rows are."""
    found = np.zeros(len(arrays[0]), np.uint64)
    columns = [column for own in arrays for column in own.reshape(len(own), -1).T]
    for column in [*columns, found.copy(), found.copy()]:  # two more rounds stir the last one in
        found += (column.astype(float) + 0.0).view(np.uint64)
        found = (found ^ found >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15)
    return found


class Predictor(Protocol):
    """A fitted learner. It may have a ``network``, a ``history`` and a ``calibrator``."""

    def predict(self, x: Array) -> Predictive:
        """The target's distribution at these inputs."""


class Job(NamedTuple):
    """One fit."""

    learner: Any  #: what to fit
    rows: Rows
    seed: int


@dataclass
class Team:
    """The predictors of several jobs, in order."""

    predictors: list[Predictor]  #: one for each job

    def predict_all(self, x: Array) -> Predictive:
        """One distribution: the first job's for every row, then the second's, and so on."""
        return concatenate([on_levels(predictor.predict(x)) for predictor in self.predictors])


class Learner:
    """Subclass this for a new method, and write ``fit``."""

    #: Whether cross-fitting gives it the warped target. Otherwise it gets the standardised one.
    warped = True

    def fit(self, rows: Rows, seed: int) -> Predictor:
        """Learn from ``rows.training``. It may return itself, since each job has its own copy."""
        raise NotImplementedError

    @classmethod
    def fit_together(cls, jobs: Sequence[Job]) -> Any:
        """A :class:`Team`. Override this if several fits can share their work."""
        return Team([copy.deepcopy(learner).fit(rows, seed) for learner, rows, seed in jobs])


def member_seeds(seed: int, count: int = 1, purpose: int = 0) -> list[int]:
    """Independent seeds that follow from one."""
    return np.random.SeedSequence([seed, purpose]).generate_state(count).tolist()


def device_for(name: str, network: nn.Module, uses: int) -> torch.device:
    """Where to train a network whose every weight is used so many times in a step."""
    return resolve_device(name, uses * sum(weight.numel() for weight in network.parameters()))


@torch.no_grad()
def in_chunks(function: Any, x: Any, network: nn.Module, rows: int, axis: int = 0) -> Tensor:
    """``function`` on the network's device, of some rows at a time so that memory stays small."""
    device = next(network.parameters()).device
    chunks = torch.as_tensor(x).split(rows if device.type == "cpu" else 16 * rows)
    return torch.cat([function(chunk.to(device)).cpu() for chunk in chunks], axis)
