"""What a fit makes of its rows as a whole: their weights, their groups, and wild targets."""

import re
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from uqlib.distributions.base import Array

from .learners.base import row_hashes
from .tables import extremes

#: A model remembers a hash of at most this many training rows.
MOST_REMEMBERED = 20_000


def as_weights(weight: Any, rows: int) -> Array | None:
    """``sample_weight`` as floats, or None if every row counts alike."""
    if weight is None:
        return None
    weight = np.asarray(weight, float)
    weight = weight if weight.ndim else np.full(rows, weight)
    if weight.shape != (rows,):
        raise ValueError(f"X has {rows} rows and sample_weight has shape {weight.shape}.")
    if (bad := ~(np.isfinite(weight) & (weight >= 0))).any():
        raise ValueError(
            f"sample_weight must be finite and 0 or more, and row {bad.argmax()} has "
            f"{weight[bad][0]}. A weight of 0 leaves a row out."
        )
    if not weight.any():
        raise ValueError("sample_weight is all zero. Give some rows a positive weight.")
    return weight / weight[weight > 0].mean() if np.ptp(weight) else None


def as_groups(groups: Any, rows: int) -> Array:
    """``groups`` as numbers from 0."""
    labels = np.asarray(groups)
    if labels.shape not in ((rows,), (rows, 1)):
        raise ValueError(
            f"X has {rows} rows and groups has shape {labels.shape}. Give a label for each row, "
            "such as X['customer']."
        )
    numbers = pd.factorize(labels.ravel())[0]
    if numbers.min() < 0:
        raise ValueError(f"groups is empty in row {numbers.argmin()}. Give every row a group.")
    if not numbers.max():
        raise ValueError("groups has one group, so none is left to validate on. Give several.")
    return numbers


def copies(x: Array, y: Array) -> Array | None:
    """A group for each row and its copies, or None if no row is repeated.

    Where many rows share their inputs and the target takes few values, rows agree by chance. Those
    are no copies, and holding them all out together would mislead.
    """
    cell = pd.factorize(row_hashes(x))[0]
    if cell.max() + 1 == len(y):
        return None
    row, target = (pd.factorize(own)[0] for own in (row_hashes(cell, y), row_hashes(y)))
    first = np.unique(row, return_index=True)[1]
    chance = np.sum((np.bincount(target[first]) / len(first)) ** 2)
    natural = (np.bincount(cell[first]) > 1) & (np.bincount(cell) * chance >= 1)
    groups = pd.factorize(np.where(natural[cell], len(y) + np.arange(len(y)), row))[0]
    return groups if 10 <= groups.max() + 1 < len(y) else None


def tamed(y: Array) -> Array:
    """The targets, with any wild one moved to the nearest of the others."""
    tame = y.reshape(len(y), -1).copy()
    for own in tame.T:
        wild, far = (extremes.outside(own, extremes.tame_range(own, s)) for s in (0.01, 0.05))
        if not (far := far | wild).any():
            continue
        # More than a few may be real, unless they are a code for a missing value, such as -999.
        is_code = all(re.fullmatch(r"-?99+\.[09]+", str(value)) for value in np.unique(own[far]))
        wild = far if is_code else wild
        fate = (
            "They count as the nearest of the others" if wild.any() else "Drop any that are wrong"
        )
        named = wild if wild.any() else far
        warnings.warn(
            f"y has {named.sum()} value(s) far from all its others, such as {own[named][0]:g} in "
            f"row {named.argmax()}. {fate}. If they are real, fit the logarithm of y.",
            stacklevel=2,
        )
        own[wild] = own[wild].clip(own[~wild].min(), own[~wild].max())
    return tame.reshape(y.shape)


@dataclass
class Fitted:
    """Hashes of the rows that were fitted, to notice them among rows that should be new."""

    hashes: Array
    share: float  #: of the rows, that are remembered
    repeats: float  #: the share of training rows that equalled an earlier one

    @classmethod
    def of(cls, x: Array, y: Array) -> "Fitted":
        every = np.unique(row_hashes(x, y).view(np.int64))
        kept = every[:MOST_REMEMBERED].copy()
        return cls(kept, len(kept) / len(every), 1 - len(every) / len(y))

    def check(self, x: Array, y: Array) -> None:
        seen = np.isin(row_hashes(x, y).view(np.int64), self.hashes).mean() / self.share
        if seen > min(0.1 + 2 * self.repeats, 0.5 + self.repeats / 2):
            warnings.warn(
                f"About {min(seen, 1):.0%} of these rows were fitted, so the intervals will be too "
                "narrow. Calibrate on rows that fit has not seen.",
                stacklevel=4,
            )
