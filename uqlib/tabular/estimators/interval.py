"""Estimators that cross-fit: the recommended default, and the same for learners of your own."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from uqlib.distributions import LEVELS
from uqlib.networks import TiltedHead
from uqlib.training import Schedule

from ..learners import MLP, CrossFitted, Forest, Learner, Ridge
from ..targets import Asinh
from .base import Regressor

#: The spreads of the starting frequencies, for each fold's smooth member and its sharp one.
FREQUENCIES = ((0.03, 0.06, 0.1, 0.2), (0.15, 0.5, 2.0, 6.0))


@dataclass(eq=False, repr=False, kw_only=True)
class IntervalRegressor(Regressor):
    """Calibrated intervals at any coverage, with no tuning and no rows set aside.

    Each of ``n_folds`` folds is left out by four learners: a smooth quantile network, a sharp one,
    a ridge regression and a forest. Their predictions for the rows that they left out set their
    blend, and calibrate each side of it. That has no proof of coverage; it is measured in the book.
    For the proof, call ``calibrate`` on rows of their own. For rows in groups, give ``fit`` the
    ``groups``. For rows in time, give it the latest as ``X_val``, and call ``update`` as more come.

    ``predict`` gives the median. A model file reveals much of the training rows.

    Parameters
    ----------
    quantiles
        The levels of ``predict_quantiles``. They do not change the fit.
    n_folds
        How many times each learner is fitted.
    hidden_layer_sizes, batch_size
        Of the networks. By default they grow with the rows, from 3 × 64 units and 64 rows.
    dropout, learning_rate
        Of the networks: the share of units dropped, and the peak of Adam's one cycle.
    n_steps
        The length of that cycle. By default it grows with the rows, from 2,000, and on a small
        table a quarter of that is tried first, and kept if the networks peak early.
    max_epochs
        A cap on the passes over the rows.
    patience
        Validations without progress, of 30 or more in all, before a network stops.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(100, 2))
    >>> IntervalRegressor(n_steps=20).fit(X, X[:, 0]).predict_interval(X, coverage=0.83).shape
    (100, 2)
    """

    quantiles: Sequence[float] = LEVELS
    n_folds: int = 5
    hidden_layer_sizes: Sequence[int] | None = None
    dropout: float = 0.0
    batch_size: int | None = None
    learning_rate: float = 0.01
    n_steps: int | None = None
    max_epochs: int | None = None
    patience: int | None = 10
    random_state: Any = None
    device: str = "auto"
    verbose: bool = False
    bounds: Any = "auto"
    evidence: str = "counted"

    _automatic: ClassVar[tuple[str, ...]] = ("hidden_layer_sizes", "batch_size")
    _formerly: ClassVar = {"bounds": None, "evidence": "learned"}
    _robust = _any_level = True

    def _schedule(self, rows: int, share: float = 1) -> Schedule:
        batch = self.batch_size or (64 if rows < 2_000 else 128 if rows < 16_000 else 256)
        steps = self.n_steps or round(share * 2_000 * max(1, rows / 1_200) ** 0.4)
        if self.max_epochs is not None:
            steps = min(steps, self.max_epochs * -(-rows // batch))
        cycle = Schedule.one_cycle(steps, rows, batch, self.learning_rate, decay=0.05)
        return replace(cycle, patience=self.patience, average=True)

    def _learner(self, rows: int) -> Learner:
        hidden = self.hidden_layer_sizes
        hidden = [64 if rows < 20_000 else 128] * 3 if hidden is None else hidden
        activation = "leaky_relu" if self.dropout else "gelu"
        one = MLP(TiltedHead(), self._schedule, np.ravel(hidden).tolist(), None, activation)
        one = replace(one, dropout=self.dropout, device=self.device, verbose=self.verbose)
        if rows < 5_000 and not (self.n_steps or self.max_epochs):
            one = replace(one, schedule=partial(self._schedule, share=0.25), longer=self._schedule)
        both = [replace(one, frequencies=4, spreads=own, whiten=True) for own in FREQUENCIES]
        return CrossFitted([*both, Ridge(), Forest()], self.n_folds, Asinh)


@dataclass(eq=False, repr=False)
class CrossFitRegressor(Regressor):
    """A :class:`~uqlib.learners.Learner` of your own, or a list of them, as an estimator.

    They are cross-fitted, blended and calibrated as ``IntervalRegressor``'s networks are.

    Parameters
    ----------
    learner
        One, or a list of up to six.
    cv
        A number of shuffled folds, or a scikit-learn splitter.
    warp
        ``None``, or a class of :mod:`uqlib.targets`.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(100, 2))
    >>> CrossFitRegressor(Ridge()).fit(X, X[:, 0]).predict_interval(X).shape
    (100, 2)
    """

    learner: Learner | Sequence[Learner]
    cv: Any = 5
    warp: Any = None
    quantiles: Sequence[float] = LEVELS
    random_state: Any = None
    bounds: Any = None
    evidence: str = "learned"

    _robust = _any_level = True

    def _learner(self, rows: int) -> Learner:
        learners: Any = self.learner if isinstance(self.learner, Sequence) else [self.learner]
        if not 0 < len(learners) <= 6 or not all(isinstance(own, Learner) for own in learners):
            raise ValueError("learner must be a uqlib.learners.Learner, or a list of up to 6.")
        return CrossFitted(learners, self.cv, self.warp)
