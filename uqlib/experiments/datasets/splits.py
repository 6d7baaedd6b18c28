"""Which rows train, validate and test.

Parameters
----------
n
    The number of rows in the table.
name
    The data set's, one of ``UCI``.
count
    How many splits to make.
seed
    Fixes the draw.
test
    The share of the rows that is tested on, between 0 and 1.
validation
    The share that is used for validation.
fraction
    The share of the training rows that becomes the validation set.
fold
    The fold that is the test set, counted from 0.
folds
    The number of folds.
"""

from dataclasses import dataclass

import numpy as np

from uqlib.distributions.base import Array


@dataclass(frozen=True, eq=False)
class Split:
    """Disjoint row numbers."""

    train: Array  #: the rows to fit
    test: Array  #: the rows to score
    validation: Array | None = None  #: without these, an estimator draws its own from ``train``

    def validating_last(self, fraction: float = 0.1) -> "Split":
        """The split in which the last of the training rows validate, as in Keras."""
        end = int(len(self.train) * (1 - fraction))
        return Split(self.train[:end], self.test, self.train[end:])


def authors_split(name: str, n: int) -> Split:
    """The DEQR authors' one split: 90% to train (80% of boston and wine), whose end validates."""
    order = np.random.RandomState(0).permutation(n)
    end = round(n * (0.8 if name in ("boston", "wine") else 0.9))
    return Split(order[:end], order[end:]).validating_last()


def standard_splits(n: int, count: int = 20) -> list[Split]:
    """The 90/10 splits of Hernández-Lobato and Adams (2015).

    >>> standard_splits(506)[0].test[:3]
    array([431, 115, 470])
    """
    rng = np.random.RandomState(1)
    end = round(0.9 * n)
    orders = [rng.choice(n, n, replace=False) for _ in range(count)]
    return [Split(order[:end], order[end:]) for order in orders]


def random_split(n: int, seed: int, test: float = 0.2, validation: float = 0.16) -> Split:
    """A seeded split, with the given shares of all rows to test and to validate."""
    test_end, validation_end = round(n * test), round(n * (test + validation))
    if not 0 < test_end <= validation_end < n:
        raise ValueError(f"test={test} and validation={validation} leave a part of {n} rows empty.")
    order = np.random.default_rng(seed).permutation(n)
    test_rows, validation_rows, train_rows = np.split(order, [test_end, validation_end])
    return Split(train_rows, test_rows, validation_rows if validation else None)


def fold_split(n: int, fold: int, folds: int = 5, validation: float = 0.1) -> Split:
    """One round of cross-validation. The given share of the other folds' rows validates.

    >>> sorted(np.concatenate([fold_split(6, fold, 3).test for fold in range(3)]).tolist())
    [0, 1, 2, 3, 4, 5]
    """
    if not 0 <= fold < folds <= n or folds < 2:
        raise ValueError(f"There is no fold {fold} of {folds}, counted from 0, in {n} rows.")
    rows_by_fold = np.array_split(np.random.default_rng(0).permutation(n), folds)
    others = np.concatenate(rows_by_fold[fold + 1 :] + rows_by_fold[:fold])
    return Split(others, rows_by_fold[fold]).validating_last(validation)
