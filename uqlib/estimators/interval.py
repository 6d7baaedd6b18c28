"""Estimators that cross-fit: the recommended default, and the same for learners of your own."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from ..distributions import LEVELS
from ..learners import MLP, CrossFitted, Learner
from ..learners.crossfit import MOST_SCORES  # noqa: F401
from ..networks import TiltedHead
from ..targets import Asinh
from ..training import Schedule
from .base import Regressor

#: The spreads of the starting frequencies, for each fold's smooth member and its sharp one.
FREQUENCIES = ((0.03, 0.06, 0.1, 0.2), (0.15, 0.5, 2.0, 6.0))


@dataclass(eq=False, repr=False, kw_only=True)
class IntervalRegressor(Regressor):
    """Calibrated intervals at any coverage, with no tuning and no rows set aside.

    Each of ``n_folds`` folds is left out by two quantile networks, one smooth and one sharp.
    Their predictions for the rows that they left out set the blend of the two kinds, and the
    conformal scores. That has no proof of coverage; it is measured in the book. For the proof,
    call ``calibrate`` on rows of their own. For rows in time or in groups, give ``fit`` the
    latest rows or whole groups as ``X_val``: those then validate and calibrate in place of folds.

    ``predict`` gives the median. The epistemic spread is the members' disagreement. It grows away
    from the data, and the intervals need not, so read it to spot rows unlike any seen.

    Parameters
    ----------
    quantiles
        The levels of ``predict_quantiles``. They do not change the fit.
    hidden_layer_sizes, batch_size, n_steps
        By default they grow with the rows, from 3 × 64 units, 64 rows and 2,000 steps.
    max_epochs
        A cap on the passes over the rows.
    patience
        Validations without progress, of 30 or more in all, before a member stops.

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

    _automatic: ClassVar[tuple[str, ...]] = ("hidden_layer_sizes", "batch_size")
    _robust = _any_level = True

    def _schedule(self, rows: int) -> Schedule:
        batch = self.batch_size or (64 if rows < 2_000 else 128 if rows < 16_000 else 256)
        steps = self.n_steps or round(2_000 * max(1, rows / 1_200) ** 0.4)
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
        both = [replace(one, frequencies=4, spreads=own, whiten=True) for own in FREQUENCIES]
        return CrossFitted(both, self.n_folds, Asinh)


@dataclass(eq=False, repr=False)
class CrossFitRegressor(Regressor):
    """A :class:`~uqlib.learners.Learner` of your own, or a list of them, as an estimator.

    They are cross-fitted, blended and calibrated as ``IntervalRegressor``'s networks are.
    ``cv`` is a number of shuffled folds, or a scikit-learn splitter. ``warp`` is ``None``,
    or a class of :mod:`uqlib.targets`.
    """

    learner: Learner | Sequence[Learner]
    cv: Any = 5
    warp: Any = None
    quantiles: Sequence[float] = LEVELS
    random_state: Any = None

    _robust = _any_level = True

    def _learner(self, rows: int) -> Learner:
        learners: Any = self.learner if isinstance(self.learner, Sequence) else [self.learner]
        if not 0 < len(learners) <= 6 or not all(isinstance(own, Learner) for own in learners):
            raise ValueError("learner must be a uqlib.learners.Learner, or a list of up to 6.")
        return CrossFitted(learners, self.cv, self.warp)
