"""Released classes that the library no longer uses. They are thin views of those that it does."""

from abc import ABC
from dataclasses import dataclass
from typing import Any

from uqlib.distributions import Calibrated, EachSide, Predictive
from uqlib.distributions.base import Array

from .tables import Encoder
from .targets import Linear


class TwoSided(ABC):  # noqa: B024
    """Makes what ``EachSide(scores, centred).apply(base)`` does."""

    def __new__(cls, base: Predictive, scores: Array, centred: bool = False) -> Any:
        return EachSide(scores, centred).apply(base)


TwoSided.register(Calibrated)


@dataclass
class Encoding(Encoder):
    """An encoder and a linear target transform as one object, as ``encoding_`` gives them."""

    y_shift: Any
    y_scale: Any

    @classmethod
    def of(cls, encoder: Encoder, target: Linear) -> "Encoding":
        return cls(**vars(encoder), y_shift=target.shift, y_scale=target.scale)

    @classmethod
    def fit(cls, table: Any, steps: int | None, y: Any, robust: bool) -> "Encoding":
        return cls.of(Encoder.learn(table, steps, robust)[0], Linear.fit(y))

    def target(self, y: Any) -> Any:
        return Linear(self.y_shift, self.y_scale).apply(y)
