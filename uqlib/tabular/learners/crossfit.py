"""Cross-fitting, for any learners: folds set their blend and calibrate it, at no cost in rows."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import ndtri
from sklearn.model_selection import GroupKFold, check_cv

from uqlib.distributions import LEVELS, EachSide, QuantileGrid, conformal_scores
from uqlib.distributions.base import Array
from uqlib.distributions.composed import blended, on_levels

from .base import Job, Learner, Rows, member_seeds, resampled

#: At most this many rows are scored for calibration, and this many validate in each fold.
MOST_SCORES = 20_000
_MEDIAN = LEVELS.index(0.5)


def make_folds(rows: Rows, cv: Any, source: np.random.Generator) -> list[tuple[Array, Array]]:
    """Each fold's rows to train and to hold out. Validation rows that the user chose serve all."""
    n, given = len(rows.y), rows.held_out
    if given:
        count = cv if isinstance(cv, int | np.integer) else check_cv(cv).get_n_splits(rows.x)
        return [(np.arange(n - given)[::-1], np.arange(n - given, n)[::-1])] * count
    groups = rows.groups
    if not isinstance(cv, int | np.integer):
        splitter = check_cv(cv)
        by_group = {"groups": groups} if "groups" in _wanted_by(splitter) else {}
        folds = [(*map(np.asarray, fold),) for fold in splitter.split(rows.x, rows.y, **by_group)]
        if any(np.intersect1d(own, out).size for own, out in folds):
            raise ValueError("A fold of cv trains on rows that it holds out. Keep them apart.")
        if groups is None:
            return folds  # type: ignore[return-value]
        folds = [(own[~np.isin(groups[own], groups[out])], out) for own, out in folds]
        if not all(len(own) for own, _ in folds):
            raise ValueError("cv holds out part of every group. Use a number, or GroupKFold.")
        return folds  # type: ignore[return-value]
    if groups is None:
        # Unlike KFold's, these folds are of one size, as a stack needs: neighbours may share a row.
        order, size = source.permutation(n), -(-n // cv)
        turned = [np.roll(order, -(fold * n // cv)) for fold in range(cv)]
        return [(own[size:], own[:size]) for own in turned]
    count, shuffled = min(cv, groups.max() + 1), source.permutation(groups.max() + 1)[groups]
    parts = zip(*GroupKFold(count).split(rows.y, groups=shuffled))
    # Here a few rows repeat, to make the sizes equal.
    padded = ([np.resize(source.permutation(p), max(map(len, own))) for p in own] for own in parts)
    return list(zip(*padded))


def _wanted_by(splitter: Any) -> set[str]:
    routing = getattr(splitter, "get_metadata_routing", None)
    return routing().consumes("split", ["groups"]) if routing else {"groups"}


def best_weights(values: Array, y: Array) -> Array:
    """The twentieths for each learner's quantiles, (learners, rows, levels), added greedily.

    Each level's tilted loss is divided by a Gaussian's there, so that the tails count in full.
    """
    levels, total, weights = np.array(LEVELS), np.zeros_like(values[0]), np.zeros(len(values))
    emphasis = np.exp(ndtri(levels).clip(-1.645, 1.645) ** 2 / 2)
    for step in range(1, 21):
        error = y[:, None] - (total + values) / step
        best = ((error * (levels - (error < 0))).sum(1) @ emphasis).argmin()
        total, weights[best] = total + values[best], weights[best] + 1
    return weights / 20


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


def _stretched(values: Array, stretch: float, sd: Any = None, shift: float = 0) -> QuantileGrid:
    middle = values[:, [_MEDIAN]]
    width = values[:, [_MEDIAN + 3]] - values[:, [_MEDIAN - 3]]
    values = middle + shift * width + stretch * (values - middle)
    return QuantileGrid(np.array(LEVELS), values, np.zeros_like(values) if sd is None else sd)


@dataclass
class Folds:
    """Every fold's predictors, blended."""

    teams: list[Any]  #: one for each class of learner
    order: list[int]  #: of their predictors: by fold, and then by learner
    transform: Any
    weights: list[float]  #: of the learners
    stretch: float = 1.0  #: of every quantile's distance from the median
    calibrator: Any = None
    unwarped: Sequence[int] = ()  #: the teams that did not get the transformed target
    shift: float = 0.0  #: of every quantile, in interquartile ranges

    def predict_each(self, x: Array) -> Array:
        """The quantiles and their epistemic spreads: (2, predictors, rows, levels)."""
        found = []
        for place, team in enumerate(self.teams):
            own = team.predict_all(x)
            own = self.transform.undo(own) if self.transform and place not in self.unwarped else own
            grid = on_levels(own)
            found.append(np.reshape([grid.values, grid.mu_sd], (2, -1, len(x), len(LEVELS))))
        return np.concatenate(found, 1)[:, self.order]

    def predict(self, x: Array) -> QuantileGrid:
        weights = self.weights * (len(self.order) // len(self.weights))
        values, sd = blended(*self.predict_each(x), weights)  # type: ignore[call-arg]
        return _stretched(values, self.stretch, sd, self.shift)

    network = property(
        lambda self: self.teams[0].network, lambda self, new: setattr(self.teams[0], "network", new)
    )
    history = property(lambda self: self.teams[0].history)


@dataclass
class CrossFitted(Learner):
    """Each learner is fitted without each fold, and judged on the rows that it did not see.

    Parameters
    ----------
    learners
        Those to blend.
    cv
        A number of shuffled folds, or a scikit-learn splitter.
    transform
        A class of :mod:`uqlib.targets`. The learners work on the transformed target, and are
        blended without it.
    """

    learners: Sequence[Learner]
    cv: Any = 5
    transform: Any = None

    def fit(self, rows: Rows, seed: int) -> Folds:
        folds = make_folds(rows, self.cv, source := np.random.default_rng(seed))
        fitted = self._fit_folds(rows, folds, seed)
        unseen = np.concatenate([held_out for _, held_out in folds])
        unseen = unseen[np.sort(np.unique(unseen, return_index=True)[1])]
        scored, owner = source.permutation(unseen)[:MOST_SCORES], np.zeros(len(rows.y), int)
        for number, (_, held_out) in enumerate(folds):
            owner[held_out] = number
        y, owner = rows.y[scored], owner[scored]
        parts = np.array_split(rows.x[scored], 1 + len(y) // 4096)
        values = np.concatenate([fitted.predict_each(part)[0] for part in parts], 1)
        values = values.reshape(len(folds), -1, *values.shape[1:])  # folds, learners, rows, levels
        own = values.mean(0) if rows.held_out else values[owner, :, range(len(y))].swapaxes(0, 1)
        weight = None if rows.weight is None else rows.weight[scored]
        fair = np.arange(len(y))
        fair = fair if weight is None else resampled(fair, weight, 4, source)
        weights = best_weights(own[:, fair], y[fair])
        blend = np.tensordot(weights, own, 1)
        # The median and the aleatoric spread are corrected too, so that they agree with the limits.
        width = blend[:, _MEDIAN + 3] - blend[:, _MEDIAN - 3]
        shift = float(np.median(((y - blend[:, _MEDIAN]) / (width + 1e-12))[fair]).clip(-3, 3))
        scores = conformal_scores(_stretched(blend[fair], 1.0, None, shift), y[fair])
        stretch = float(np.clip(np.quantile(scores, 0.8) / ndtri(0.9), 0.1, 10))
        calibrator = EachSide.fit(_stretched(blend, stretch, None, shift), y, weight)
        calibrator.scores -= np.median(calibrator.scores)
        if len(unseen) == len(rows.y):
            stretch *= float(averaging_gain(np.tensordot(values, weights, (1, 0)), owner, y))
        found = {"stretch": stretch, "shift": shift, "calibrator": calibrator}
        return replace(fitted, weights=weights.tolist(), **found)  # type: ignore[arg-type]

    def _fit_folds(self, rows: Rows, folds: list[tuple[Array, Array]], seed: int) -> Folds:
        transform = self.transform and self.transform.fit(rows.training[1])
        warped = replace(rows, y=transform.apply(rows.y)) if transform else rows
        pairs = list(itertools.product(folds, self.learners))
        jobs = [
            Job(one, replace(warped if one.warped else rows, fold=(train, out[:MOST_SCORES])), own)
            for ((train, out), one), own in zip(pairs, member_seeds(seed, len(pairs)))
        ]
        kinds: list = list(dict.fromkeys(map(type, self.learners)))
        teams = [kind.fit_together([j for j in jobs if type(j.learner) is kind]) for kind in kinds]
        by_team = np.argsort([kinds.index(type(job.learner)) for job in jobs], kind="stable")
        unwarped = [place for place, kind in enumerate(kinds) if not kind.warped]
        return Folds(teams, by_team.argsort().tolist(), transform, [], unwarped=unwarped)
