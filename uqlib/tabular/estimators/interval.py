"""Estimators that cross-fit: the default, and the same for a fitted model or a learner of yours."""

import copy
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
#: The networks take this many steps on up to so many rows. Beyond, the steps grow as this power of
#: the rows, so that 100 times the rows take only 6 times the steps.
BASE_STEPS, BASE_ROWS, STEP_GROWTH = 2_000, 1_200, 0.4
#: Under this many rows networks often overfit early, so this share of the steps is tried first.
SMALL_ROWS, SHORT_SHARE = 5_000, 0.25
#: The most learners that are blended. Weights for more would fit the folds' noise.
MOST_LEARNERS = 6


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
    hidden_layer_sizes
        The widths of the networks' layers. By default (64, 64, 64), doubled from 20,000 rows.
    dropout
        The share of the networks' units that training drops.
    batch_size
        The rows in a step. By default it grows with the rows, from 64 to 256.
    learning_rate
        The peak of Adam's one cycle of learning rates.
    n_steps
        The length of that cycle. By default it grows with the rows, from 2,000, and on a small
        data set a quarter of that is tried first, and kept if the networks peak early.
    max_epochs
        A cap on the passes over the rows.
    patience
        A network stops after this many validation checks without improvement. A whole cycle has
        at least 30 checks.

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
    _legacy_defaults: ClassVar = {"bounds": None, "evidence": "learned"}
    _robust = _any_level = True

    def _schedule(self, rows: int, share: float = 1) -> Schedule:
        batch = self.batch_size or (64 if rows < 2_000 else 128 if rows < 16_000 else 256)
        steps = self.n_steps or round(share * BASE_STEPS * max(1, rows / BASE_ROWS) ** STEP_GROWTH)
        if self.max_epochs is not None:
            steps = min(steps, self.max_epochs * -(-rows // batch))
        cycle = Schedule.one_cycle(steps, rows, batch, self.learning_rate, decay=0.05)
        return replace(cycle, patience=self.patience, average=True)

    def _learner(self, rows: int) -> Learner:
        hidden = self.hidden_layer_sizes
        hidden = [64 if rows < 20_000 else 128] * 3 if hidden is None else hidden
        network = MLP(
            TiltedHead(),
            self._schedule,
            np.ravel(hidden).tolist(),
            members=None,
            activation="leaky_relu" if self.dropout else "gelu",
            dropout=self.dropout,
            frequencies=len(FREQUENCIES[0]),
            whiten=True,
            device=self.device,
            verbose=self.verbose,
        )
        if rows < SMALL_ROWS and not (self.n_steps or self.max_epochs):
            network.schedule = partial(self._schedule, share=SHORT_SHARE)
            network.longer = self._schedule
        smooth, sharp = (replace(network, spreads=spreads) for spreads in FREQUENCIES)
        return CrossFitted([smooth, sharp, Ridge(), Forest()], self.n_folds, Asinh)


@dataclass(eq=False, repr=False)
class PrefitRegressor(IntervalRegressor):
    """Calibrated intervals around a model that you have already fitted. It is never fitted again.

    ``fit`` takes rows that the model has **not** seen, and fits an ``IntervalRegressor`` with the
    model's prediction as one more input. So the widths follow the inputs, and ``predict`` corrects
    the model where those rows show a bias. On rows that the model has seen its errors are too
    small, and so the intervals come out too narrow, with no warning. If you fit the model again,
    fit this again too.

    ``save`` writes all but the model, so load the file with ``uqlib.load(path, model=model)``.

    Parameters
    ----------
    model
        Anything with a ``predict`` method, or a function. It gets ``X`` as you give it, and
        returns one number for each row.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(100, 2))
    >>> intervals = PrefitRegressor(lambda X: X[:, 0], n_steps=20).fit(X, X.sum(1))
    >>> intervals.predict_interval(X).shape
    (100, 2)
    """

    model: Any

    @property
    def _prefit(self) -> Any:  # type: ignore[override]
        if not hasattr(self.model, "predict") and not callable(self.model):
            raise ValueError(
                f"model must have a predict method or be a function, and {self.model!r} is neither."
            )
        return self.model

    def __sklearn_clone__(self) -> "PrefitRegressor":
        """A clone shares the model, which scikit-learn would replace by an unfitted one."""
        without_model = copy.copy(self).set_params(model=None)
        return IntervalRegressor.__sklearn_clone__(without_model).set_params(model=self.model)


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
        are_learners = all(isinstance(learner, Learner) for learner in learners)
        if not are_learners or not 0 < len(learners) <= MOST_LEARNERS:
            raise ValueError(
                f"learner must be a uqlib.learners.Learner, or a list of up to {MOST_LEARNERS}. "
                "For a model that is already fitted, use uqlib.PrefitRegressor(model)."
            )
        return CrossFitted(learners, self.cv, self.warp)
