"""The rows that a learner is given: which train and which validate, and how much each counts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from uqlib.distributions.base import Array
from uqlib.training.loop import drawn_by_weight


class Subset(NamedTuple):
    """Some of the rows, each once."""

    numbers: Array  #: their positions in the rows
    weight: Array  #: how much each counts; these add up to ``effective_count``
    epoch_size: int  #: a number of rows, near theirs, that is the same for every seed and fold
    share: float = 1.0  #: if they are a sample, its share of the rows that they stand for

    @property
    def effective_count(self) -> float:
        """How many equally weighted rows would tell as much (Kish): (Σw)² / Σw²."""
        return float(self.weight.sum())

    @property
    def epoch(self) -> Array:
        """``numbers`` for a stack of networks. Where groups leave it short, a few rows repeat."""
        return np.resize(self.numbers, self.epoch_size)


@dataclass
class Rows:
    """Standardised rows. ``partition`` says which of them train and which validate.

    ``training`` is the short way for a learner that cannot take weights.
    """

    x: Any
    y: Any  #: the targets
    held_out: int = 0  #: how many rows at the end are validation rows that the user chose
    continuous: Sequence[int] | None = None  #: the inputs that are not indicators or cycles
    sources: Sequence[int] | None = None  #: each input's column, since a category takes several
    fold: tuple[Array, Array] | None = None  #: in cross-fitting, the rows to train and to validate
    weight: Array | None = None  #: how much each row counts; the mean is 1
    groups: Array | None = None  #: rows of one number, from 0, stay on one side of any split
    kept: Array | None = None  #: which of the user's rows these are: those of positive weight

    def partition(self, seed: int = 0, fraction: float = 0) -> tuple[Subset, Subset]:
        """The rows to train and to validate. If none were set aside, a ``fraction`` is drawn."""
        train, validation = self.fold or self._draw_validation(seed, fraction)
        return self.subset(train), self.subset(validation)

    def _draw_validation(self, seed: int, fraction: float) -> tuple[Array, Array]:
        count, size = len(self.y), self.held_out
        order = np.arange(count) if size else np.random.default_rng(seed).permutation(count)
        if not size and fraction:
            size = min(max(1, round(fraction * count)), count - 1)
            if self.groups is not None:
                rank = np.random.default_rng(seed).permutation(self.groups.max() + 1)[self.groups]
                validates = rank[order] <= min(np.sort(rank)[size - 1], rank.max() - 1)
                return np.resize(order[~validates], count - size), np.resize(order[validates], size)
        return order[: count - size], order[count - size :]

    def subset(self, numbers: Array) -> Subset:
        """The rows of these ``numbers``, in their order and with their weights."""
        index = numbers[np.sort(np.unique(numbers, return_index=True)[1])]
        weight = np.ones(len(index)) if self.weight is None else self.weight[index]
        return Subset(index, weight * weight.sum() / ((weight**2).sum() or 1), len(numbers))

    def without_copies(self, seed: int, most: int) -> Subset:
        """Up to ``most`` training rows. A row's copies are left out, and add to its weight."""
        train = self.subset(np.sort(self.partition()[0].numbers))
        index, weight = train.numbers, train.weight
        if self.groups is not None:
            keys = row_hashes(self.x[index], self.groups[index], self.y[index])
            first, copy_of = np.unique(keys, return_index=True, return_inverse=True)[1:]
            index, weight = index[first], np.bincount(copy_of, weight) * len(first) / len(keys)
        if len(index) <= most:
            return Subset(index, weight, len(index))
        chosen = np.random.default_rng(seed).choice(len(index), most, replace=False)
        return Subset(index[chosen], weight[chosen], most, most / len(index))

    @property
    def training(self) -> tuple[Array, Array]:
        """The inputs and targets to train on: as many as there are, drawn by any ``weight``."""
        rows = np.sort(self.split()[0])
        return self.x[rows], self.y[rows]

    def parts(self, seed: int = 0, fraction: float = 0) -> tuple[Array, Array]:
        """The row numbers of :meth:`partition`."""
        train, validation = self.partition(seed, fraction)
        return train.epoch, validation.epoch

    def split(self, seed: int = 0, fraction: float = 0) -> tuple[Array, Array]:
        """:meth:`parts`, drawn in proportion to any ``weight``."""
        train, validation = self.parts(seed, fraction)
        rng = np.random.default_rng(seed)
        train = drawn_by_weight(train, self.weight, rng)
        return train, drawn_by_weight(validation, self.weight, rng)

    def distinct(self, seed: int, most: int) -> tuple[Array, Array]:
        """The row numbers of :meth:`without_copies`, and their weights with a mean of 1."""
        subset = self.without_copies(seed, most)
        return subset.numbers, subset.weight / subset.weight.mean()


def weighted_quantile(values: Array, levels: Any, weight: Array) -> Any:
    """``np.quantile`` of one column, in which each value has a weight."""
    order = values.argsort()
    midpoints = weight[order].cumsum() - weight[order] / 2
    return np.interp(levels * np.ptp(midpoints) + midpoints[0], midpoints, values[order])


def row_hashes(*arrays: Array) -> Array:
    """A number for each row, which is equal where the rows are."""
    hashes = np.zeros(len(arrays[0]), np.uint64)
    columns = [column for array in arrays for column in array.reshape(len(array), -1).T]
    for column in [*columns, hashes.copy(), hashes.copy()]:  # two more rounds stir the last one in
        hashes += (column.astype(float) + 0.0).view(np.uint64)  # adding 0.0 turns −0.0 into 0.0
        hashes = (hashes ^ hashes >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15)  # Fibonacci's
    return hashes
