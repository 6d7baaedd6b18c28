"""The one way through: table → rows → target transform → learner → distribution → calibrator."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from uqlib.distributions import Adaptive, Bounded, EachSide, Predictive, QuantileGrid, Support
from uqlib.distributions.base import Array, concatenate
from uqlib.distributions.sides import signed_scores
from uqlib.training.hardware import plain_torch

from .learners import Predictor, Rows
from .learners.evidence import Evidence
from .rows import Fitted, as_groups, as_weights, copies, tamed
from .tables import Encoder, as_table, as_target
from .tables.containers import check_order
from .targets import Linear

#: Predictions are made this many rows at a time.
CHUNK_ROWS = 8192


@dataclass
class Chain:
    """A fitted model's parts. ``series``: whether X may be windows, and y several targets."""

    name: str
    series: bool
    encoder: Encoder
    target: Linear
    predictor: Any = None
    calibrator: Any = None
    support: Support | None = None
    evidence: Evidence | None = None
    fitted: Fitted | None = None

    @classmethod
    def begin(
        cls,
        name: str,
        series: bool,
        robust: bool,
        bounds: Any,
        X: Any,
        y: Any,
        X_val: Any,
        y_val: Any,
        weight: Any = None,
        groups: Any = None,
    ) -> tuple["Chain", Rows]:
        """The parts that come before the learner, and the rows that they give it."""
        check_order(X, y=y, sample_weight=weight, groups=groups)
        table, steps = as_table(X, series)
        target = as_target(y, len(table) // (steps or 1), series)
        weight = as_weights(weight, len(target))
        groups = None if groups is None else as_groups(groups, len(target))
        if weight is not None and not (kept := weight > 0).all():
            table, target, weight = table[np.repeat(kept, steps or 1)], target[kept], weight[kept]
            groups = None if groups is None else as_groups(groups[kept], len(target))
        if len(target) < 2:
            raise ValueError("X has 1 sample, and fitting needs at least 2. Give it more rows.")
        if (X_val is None) != (y_val is None):
            raise ValueError("Give both X_val and y_val, or neither.")
        (encoder, x), n = Encoder.learn(table, steps, robust), len(target)
        chain = cls(name, series, encoder, Linear.fit(target), fitted=Fitted.of(x, target))
        if X_val is not None:
            x_val, y_val = chain.observed(X_val, y_val)
            reach = 100 + 10 * np.abs(x).max()  # one wild cell would rule the validation loss
            usable = np.abs(x_val).reshape(len(x_val), -1).max(1) < reach
            usable |= usable.mean() < 0.9
            x, target = np.r_[x, x_val[usable]], np.r_[target, y_val[usable]]
            weight = None if weight is None else np.r_[weight, np.ones(len(x) - n)]
            groups = None
        elif groups is None:
            groups = copies(x, target)
        target = tamed(target)
        chain.support = None if bounds is None else Support.fit(target, bounds).admitting(target)
        target = chain.continuous(target)
        chain.target = Linear.fit(target[:n])
        layout = encoder.continuous(), encoder.sources()
        return chain, Rows(x, chain.target.apply(target), len(x) - n, *layout, None, weight, groups)

    def ending_in(self, predictor: Predictor) -> "Chain":
        """The whole chain. A predictor that was cross-fitted brings its own calibrator."""
        calibrator = getattr(predictor, "calibrator", None)
        return replace(self, predictor=predictor, calibrator=calibrator)

    def inputs(self, X: Any) -> Array:
        return self.encoder.inputs(self.encoder.match(*as_table(X, self.series), self.name))

    def observed(self, X: Any, y: Any) -> tuple[Array, Array]:
        """The inputs and targets of further rows."""
        check_order(X, y=y)
        target = as_target(y, len(x := self.inputs(X)), self.series)
        if target.shape[1:] != np.shape(self.target.shift):
            raise ValueError(f"y has shape {target.shape}. Give the same targets as to fit.")
        return x, target

    def continuous(self, y: Array) -> Array:
        """The targets as the learner has them, with any pile spread out."""
        if self.support is None:
            return y
        return self.support.apply(y, np.random.default_rng(0).random(len(y)))

    def distributions(self, x: Array, spreads: bool = True) -> Iterator[Predictive]:
        """The uncalibrated distribution of some rows at a time, so that memory stays small.

        Without ``spreads``, evidence is not counted where it could not move a quantile.
        """
        for start in range(0, len(x), CHUNK_ROWS):
            with plain_torch():
                found = self.predictor.predict(part := x[start : start + CHUNK_ROWS])
            if self.evidence and (spreads or not isinstance(found, QuantileGrid)):
                found = self.evidence.apply(found, part)
            yield self.target.undo(found)

    def finished(self, distribution: Predictive) -> Predictive:
        """That distribution calibrated, and within its bounds."""
        distribution = self.calibrator.apply(distribution) if self.calibrator else distribution
        return Bounded(distribution, self.support) if self.support else distribution

    def calibrated(self, X: Any, y: Any, weight: Any) -> "Chain":
        """The chain, calibrated afresh on these rows."""
        x, y = self.observed(X, y)
        if self.fitted:
            self.fitted.check(x, y)
        support = self.support and self.support.admitting(y)
        found = concatenate(list(self.distributions(x, False)))
        calibrator = EachSide.fit(found, self.continuous(y), as_weights(weight, len(y)))
        evidence = self.evidence and self.evidence.calibrated(x)
        return replace(self, calibrator=calibrator, support=support, evidence=evidence)

    def updated(self, X: Any, y: Any, rate: float, window: int, delay: int) -> "Chain":
        """The chain, with its calibration adapted to these rows in their order."""
        x, y = self.observed(X, y)
        if y.ndim > 1:
            raise ValueError("update takes one target. Fit a model for each.")
        own = self.calibrator
        own = own if isinstance(own, Adaptive) else Adaptive.start(own)
        if support := self.support and self.support.admitting(y):
            # A pile's rows are spread evenly, however they are batched.
            y = support.apply(y, (own.seen + 0.5 + np.arange(len(y))) * 0.6180339887 % 1)
        scores = signed_scores(concatenate(list(self.distributions(x, False))), y)
        return replace(self, calibrator=own.after(scores, rate, window, delay), support=support)
