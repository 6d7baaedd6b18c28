"""The one way through: table → rows → target transform → learner → distribution → calibrator."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .distributions import Conformal, Predictive
from .distributions.base import Array
from .learners import Predictor, Rows
from .tables import Encoder, as_table, as_target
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
    calibrator: Conformal | None = None

    @classmethod
    def begin(
        cls, name: str, series: bool, robust: bool, X: Any, y: Any, X_val: Any, y_val: Any
    ) -> tuple["Chain", Rows]:
        """The parts that come before the learner, and the rows that they give it."""
        table, steps = as_table(X, series)
        target = as_target(y, len(table) // (steps or 1), series)
        if len(target) < 2:
            raise ValueError("X has 1 sample, and fitting needs at least 2. Give it more rows.")
        if (X_val is None) != (y_val is None):
            raise ValueError("Give both X_val and y_val, or neither.")
        (encoder, x), held_out = Encoder.learn(table, steps, robust), 0
        chain = cls(name, series, encoder, Linear.fit(target))
        if X_val is not None:
            held_out = len(x_val := chain.inputs(X_val))
            x, target = np.r_[x, x_val], np.r_[target, chain.targets(y_val, held_out)]
        standard = chain.target.apply(target)
        return chain, Rows(x, standard, held_out, encoder.continuous(), encoder.sources())

    def ending_in(self, predictor: Predictor) -> "Chain":
        """The whole chain. A predictor that was cross-fitted brings its own calibrator."""
        calibrator = getattr(predictor, "calibrator", None)
        return replace(self, predictor=predictor, calibrator=calibrator)

    def inputs(self, X: Any) -> Array:
        return self.encoder.inputs(self.encoder.match(*as_table(X, self.series), self.name))

    def targets(self, y: Any, rows: int) -> Array:
        target = as_target(y, rows, self.series)
        if target.shape[1:] != np.shape(self.target.shift):
            raise ValueError(f"y has shape {target.shape}. Give the same targets as to fit.")
        return target

    def distributions(self, X: Any) -> Iterator[Predictive]:
        """The uncalibrated distribution of some rows at a time, so that memory stays small."""
        x = self.inputs(X)
        for start in range(0, len(x), CHUNK_ROWS):
            yield self.target.undo(self.predictor.predict(x[start : start + CHUNK_ROWS]))

    def calibrated(self, distribution: Predictive) -> Predictive:
        return self.calibrator.apply(distribution) if self.calibrator else distribution
