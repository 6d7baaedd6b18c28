"""Cross-fitting, for any learners: folds set their blend and calibrate it, at no cost in rows."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import ndtri
from sklearn.model_selection import check_cv

from ..distributions import LEVELS, Blend, Conformal, QuantileGrid, conformal_scores
from ..distributions.base import Array
from ..distributions.composed import on_levels
from .base import Job, Learner, Rows, member_seeds

#: At most this many rows are scored for calibration, and this many validate in each fold.
MOST_SCORES = 20_000
_MEDIAN = LEVELS.index(0.5)


def make_folds(rows: Rows, cv: Any, source: np.random.Generator) -> list[tuple[Array, Array]]:
    """Each fold's rows to train and to hold out. Validation rows that the user chose serve all."""
    n, given = len(rows.y), rows.held_out
    if given:
        count = cv if isinstance(cv, int | np.integer) else check_cv(cv).get_n_splits(rows.x)
        return [(np.arange(n - given)[::-1], np.arange(n - given, n)[::-1])] * count
    if not isinstance(cv, int | np.integer):
        return [(*map(np.asarray, fold),) for fold in check_cv(cv).split(rows.x, rows.y)]  # type: ignore[misc]
    # Unlike KFold's, these folds are of one size, as a stack needs: neighbours may share a row.
    order, size = source.permutation(n), -(-n // cv)
    turned = [np.roll(order, -(fold * n // cv)) for fold in range(cv)]
    return [(own[size:], own[:size]) for own in turned]


def best_weights(values: Array, y: Array) -> Array:
    """The tenths for each learner's quantiles, (learners, rows, levels), of least tilted loss."""

    def loss(weights: Array) -> float:
        error = y[:, None] - np.tensordot(weights, values, 1)
        return (error * (np.array(LEVELS) - (error < 0))).sum()

    choices = itertools.combinations_with_replacement(range(len(values)), 10)
    return min((np.bincount(own, minlength=len(values)) / 10 for own in choices), key=loss)


def averaging_gain(folds: Array, held_out_by: Array, y: Array) -> float:
    """The error of the mean of all folds, over that of one: between 0.8 and 1.

    One fold's squared error is the mean's plus its own variance about the mean (Krogh and
    Vedelsby 1995). That variance is read from two folds that both trained on a row. They agree
    more there than on new rows, so the gain errs toward wide intervals.
    """
    count, rows = len(folds), np.arange(len(y))
    if count < 3:
        return 1.0
    own, first, second = (folds[(held_out_by + step) % count, rows] for step in range(3))
    width = own[:, -1] - own[:, 0] + 1e-12
    error = np.quantile(np.abs(y - own[:, _MEDIAN]) / width, 0.9)
    apart = np.quantile(np.abs(first - second)[:, _MEDIAN] / width, 0.9) / 2**0.5
    return max(1 - (1 - 1 / count) * (apart / (error + 1e-12)) ** 2, 0.64) ** 0.5


def _stretched(values: Array, stretch: float, sd: Array | None = None) -> QuantileGrid:
    values = values[:, [_MEDIAN]] + stretch * (values - values[:, [_MEDIAN]])
    return QuantileGrid(np.array(LEVELS), values, np.zeros_like(values) if sd is None else sd)


@dataclass
class Folds:
    """Every fold's predictors, blended."""

    teams: list[Any]  #: one for each class of learner
    order: list[int]  #: of their predictors: by fold, and then by learner
    transform: Any
    weights: list[float]  #: of the learners
    stretch: float = 1.0  #: of every quantile's distance from the median
    calibrator: Conformal | None = None

    def predict_each(self, x: Array) -> list[QuantileGrid]:
        found = [one for team in self.teams for one in team.predict_each(x)]
        found = [self.transform.undo(one) for one in found] if self.transform else found
        return [on_levels(found[place]) for place in self.order]

    def predict(self, x: Array) -> QuantileGrid:
        blend = Blend(self.predict_each(x), self.weights * (len(self.order) // len(self.weights)))
        return _stretched(blend.mu, self.stretch, blend.mu_sd)

    network = property(
        lambda self: self.teams[0].network, lambda self, new: setattr(self.teams[0], "network", new)
    )
    history = property(lambda self: self.teams[0].history)


@dataclass
class CrossFitted(Learner):
    """Each learner is fitted without each fold, and judged on the rows that it did not see.

    ``cv`` is a number of shuffled folds, or a scikit-learn splitter. ``transform`` is a class of
    :mod:`uqlib.targets`: the learners work on the transformed target, and are blended without it.
    """

    learners: Sequence[Learner]
    cv: Any = 5
    transform: Any = None

    def fit(self, rows: Rows, seed: int) -> Folds:
        folds = make_folds(rows, self.cv, source := np.random.default_rng(seed))
        if any(np.intersect1d(*fold).size for fold in folds):
            raise ValueError("A fold of cv trains on rows that it holds out. Keep them apart.")
        fitted = self._fit_folds(rows, folds, seed)
        unseen = np.concatenate([held_out for _, held_out in folds])
        unseen = unseen[np.sort(np.unique(unseen, return_index=True)[1])]
        scored, owner = source.permutation(unseen)[:MOST_SCORES], np.zeros(len(rows.y), int)
        for number, (_, held_out) in enumerate(folds):
            owner[held_out] = number
        y, owner = rows.y[scored], owner[scored]
        values = np.stack([part.values for part in fitted.predict_each(rows.x[scored])])
        values = values.reshape(len(folds), -1, *values.shape[1:])  # folds, learners, rows, levels
        own = values.mean(0) if rows.held_out else values[owner, :, range(len(y))].swapaxes(0, 1)
        weights = best_weights(own, y)
        blended = np.tensordot(weights, own, 1)
        # Noise learned on training rows is too small, so the aleatoric spread is corrected too.
        typical = np.quantile(conformal_scores(_stretched(blended, 1.0), y), 0.8)
        stretch = float(np.clip(typical / ndtri(0.9), 0.1, 10))
        calibrator = Conformal.fit(_stretched(blended, stretch), y)
        if len(unseen) == len(rows.y):
            stretch *= float(averaging_gain(np.tensordot(values, weights, (1, 0)), owner, y))
        return replace(fitted, weights=weights.tolist(), stretch=stretch, calibrator=calibrator)

    def _fit_folds(self, rows: Rows, folds: list[tuple[Array, Array]], seed: int) -> Folds:
        transform = self.transform and self.transform.fit(rows.training[1])
        rows = replace(rows, y=transform.apply(rows.y)) if transform else rows
        pairs = list(itertools.product(folds, self.learners))
        jobs = [
            Job(learner, replace(rows, fold=(train, held_out[:MOST_SCORES])), own)
            for ((train, held_out), learner), own in zip(pairs, member_seeds(seed, len(pairs)))
        ]
        kinds: list = list(dict.fromkeys(map(type, self.learners)))
        teams = [kind.fit_together([j for j in jobs if type(j.learner) is kind]) for kind in kinds]
        by_team = np.argsort([kinds.index(type(job.learner)) for job in jobs], kind="stable")
        return Folds(teams, by_team.argsort().tolist(), transform, [])
