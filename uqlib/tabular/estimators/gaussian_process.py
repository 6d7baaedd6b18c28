"""The Gaussian process baseline as an estimator."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from uqlib.distributions import LEVELS

from ..learners import Learner
from ..learners.gaussian_process import GaussianProcess
from .base import Regressor


@dataclass(eq=False, repr=False, kw_only=True)
class GaussianProcessRegressor(Regressor):
    """A Gaussian process with a Matérn-5/2 kernel, a length scale per input and constant noise.

    It needs no validation rows, and trains on any that it is given. A saved model contains the
    standardised inputs of its inducing rows.

    Parameters
    ----------
    n_inducing
        Up to twice so many rows it is exact. Beyond that it takes so many at random as inducing
        points, tunes the kernel on at most eight times as many, and conditions on all.
    n_steps
        The most steps of L-BFGS.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.linspace(0, 3, 30)[:, None]
    >>> GaussianProcessRegressor().fit(X, np.sin(X[:, 0])).predict([[1.0]]).round(2)
    array([0.84])
    """

    quantiles: Sequence[float] = LEVELS
    n_inducing: int = 512
    n_steps: int = 40
    random_state: Any = None
    device: str = "auto"
    verbose: bool = False
    bounds: Any = None

    def fit(  # type: ignore[override]
        self,
        X: Any,
        y: Any,
        X_val: Any = None,
        y_val: Any = None,
        groups: Any = None,
        **others: Any,
    ) -> "GaussianProcessRegressor":
        """Condition on the rows. It holds none out, so ``groups`` change nothing.

        Parameters
        ----------
        others
            Refused: its one noise level cannot honour ``sample_weight``.
        """
        if given := [name for name, value in others.items() if value is not None]:
            raise ValueError(
                f"GaussianProcessRegressor cannot honour {given[0]}. IntervalRegressor and the "
                "networks take sample_weight."
            )
        return super().fit(X, y, X_val, y_val, groups=groups)

    def _learner(self, rows: int) -> Learner:
        return GaussianProcess(self.n_inducing, self.n_steps, self.device, self.verbose)
