"""What a learner is given, and what it gives back."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from ..distributions import Predictive
from ..distributions.base import Array
from ..training import resolve_device


@dataclass
class Rows:
    """Standardised rows. The last ``held_out`` are validation rows that the user chose."""

    x: Any
    y: Any
    held_out: int = 0
    continuous: Sequence[int] | None = None  #: the inputs that are not indicators or cycles
    sources: Sequence[int] | None = None  #: each input's column, since a category takes several
    fold: tuple[Array, Array] | None = None  #: in cross-fitting, the rows to train and to validate

    def split(self, seed: int = 0, fraction: float = 0) -> tuple[Array, Array]:
        """The rows to train and to validate. If none were set aside, a ``fraction`` is drawn."""
        n, held_out = len(self.y), self.held_out
        if self.fold:
            return self.fold
        order = np.arange(n) if held_out else np.random.default_rng(seed).permutation(n)
        if not held_out and fraction:
            held_out = min(max(1, round(fraction * n)), n - 1)
        return order[: n - held_out], order[n - held_out :]

    @property
    def training(self) -> tuple[Array, Array]:
        """The inputs and targets that may be trained on."""
        rows = np.sort(self.split()[0])
        return self.x[rows], self.y[rows]


class Predictor(Protocol):
    """A fitted learner. It may have a ``network``, a ``history`` and a ``calibrator``."""

    def predict(self, x: Array) -> Predictive:
        """The target's distribution at these inputs."""


class Job(NamedTuple):
    """One fit."""

    learner: Any
    rows: Rows
    seed: int


@dataclass
class Team:
    """The predictors of several jobs, in order."""

    predictors: list[Predictor]

    def predict_each(self, x: Array) -> list[Predictive]:
        return [predictor.predict(x) for predictor in self.predictors]


class Learner:
    """Subclass this for a new method, and write ``fit``."""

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
