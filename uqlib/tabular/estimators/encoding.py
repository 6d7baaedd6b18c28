"""An encoder and a linear target transform as one object, as ``encoding_`` gives them."""

from dataclasses import dataclass
from typing import Any

from ..tables import Encoder
from ..targets import Linear


@dataclass
class Encoding(Encoder):
    y_shift: Any
    y_scale: Any

    @classmethod
    def fit(cls, table: Any, steps: int | None, y: Any, robust: bool) -> "Encoding":
        return cls(
            *vars(Encoder.learn(table, steps, robust)[0]).values(), *vars(Linear.fit(y)).values()
        )

    def target(self, y: Any) -> Any:
        return Linear(self.y_shift, self.y_scale).apply(y)
