"""The four MLP estimators. Their shared parameters are described on ``StackedRegressor``."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from uqlib import networks
from uqlib.distributions import LEVELS
from uqlib.losses import Form
from uqlib.networks import Head

from ..learners.base import member_seeds
from ..learners.mlp import FittedMLP
from ..user_warnings import warn_user
from .stacked import StackedRegressor


# A dataclass writes the constructor that scikit-learn asks for: one that only stores.
@dataclass(eq=False, repr=False, kw_only=True)
class _MLPRegressor(StackedRegressor):
    quantiles: Sequence[float] = LEVELS
    hidden_layer_sizes: Sequence[int] = (128, 128)
    dropout: float | str = "auto"
    batch_size: int = 64
    learning_rate: float | str = "auto"
    max_epochs: int | str = "auto"
    patience: int | str | None = "auto"
    n_steps: int | None = None
    n_frequencies: int = 0
    l2: float = 0.0
    validation_fraction: float = 0.1
    random_state: Any = None
    device: str = "auto"
    verbose: bool = False
    bounds: Any = None


@dataclass(eq=False, repr=False, kw_only=True)
class EvidentialQuantileRegressor(_MLPRegressor):
    """Deep evidential quantile regression (Hüttel, Rodrigues and Pereira 2023).

    The paper's epistemic spread ranks rows at best: it does not shrink with more rows, and need
    not grow away from them. With ``evidence="counted"`` it does both.

    Parameters
    ----------
    regularization
        A number trains with the paper's loss at that λ. λ is what makes the outputs quantiles, so
        do not set it near zero. ``"auto"`` is the paper's 0.5 with its schedule (``max_epochs`` or
        ``patience``), and 2 with ``form="published"``. Otherwise ``"auto"`` uses the head's
        ``stop_gradient`` loss, whose quantiles are closer to the true ones. On a small data set
        they can overfit and cover too little, so ``calibrate`` the model.
    form
        ``"exact"``, or ``"published"`` for the authors' likelihood.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = EvidentialQuantileRegressor(quantiles=(0.05, 0.5, 0.95), max_epochs=5).fit(X, y)
    >>> model.predict_interval(X, coverage=0.9).shape
    (442, 2)
    """

    regularization: float | str = "auto"
    form: Form = "exact"
    evidence: str = "learned"

    _automatic = (*_MLPRegressor._automatic, "regularization")

    def _head(self) -> Head:
        levels, by_epoch = np.unique(self.quantiles).tolist(), self._resolved()["by_epoch"]
        if self.regularization != "auto":
            return networks.EvidentialQuantileHead(levels, float(self.regularization), self.form)
        if by_epoch or self.form == "published":
            return networks.EvidentialQuantileHead(levels, 0.5 if by_epoch else 2.0, self.form)
        return networks.EvidentialQuantileHead(levels, stop_gradient=True)


@dataclass(eq=False, repr=False, kw_only=True)
class EvidentialRegressor(_MLPRegressor):
    """Gaussian evidential regression (Amini et al. 2020), which predicts a Student-t.

    The data fix only the sum of the two variances, so neither is calibrated alone, and the
    epistemic one need not grow away from the training data.

    Parameters
    ----------
    regularization
        λ. At 0.5, α falls to 1 and the spreads explode.

    Examples
    --------
    >>> X = [[row / 50] for row in range(50)]
    >>> EvidentialRegressor(n_steps=5).fit(X, range(50)).predict_distribution(X).df.shape
    (50,)
    """

    regularization: float = 0.01

    def _head(self) -> Head:
        return networks.EvidentialHead(self.regularization)


@dataclass(eq=False, repr=False, kw_only=True)
class _SamplingRegressor(_MLPRegressor):
    """Several networks, or passes, with one head.

    Parameters
    ----------
    head
        ``"quantile"`` (an asymmetric Laplace at each level), ``"gaussian"``, or a
        :class:`~uqlib.networks.Head` of your own.
    n_passes
        How many dropout masks a prediction averages over.
    """

    head: str | Head = "quantile"

    def _head(self) -> Head:
        if isinstance(self.head, Head):
            return self.head
        if self.head == "quantile":
            return networks.LaplaceQuantileHead(np.unique(self.quantiles).tolist())
        if self.head == "gaussian":
            return networks.GaussianHead()
        raise ValueError(
            f"head must be 'quantile', 'gaussian' or a uqlib.networks.Head, not {self.head!r}."
        )


@dataclass(eq=False, repr=False, kw_only=True)
class DeepEnsembleRegressor(_SamplingRegressor):
    """Several networks, whose disagreement is the epistemic spread. Dropout only trains them.

    Parameters
    ----------
    n_members
        How many.

    Examples
    --------
    >>> X = [[row / 50] for row in range(50)]
    >>> DeepEnsembleRegressor(n_steps=5).fit(X, range(50)).predict_uncertainty(X).epistemic.shape
    (50,)
    """

    n_members: int = 5

    def to_dropout(self, n_passes: int = 30) -> "MCDropoutRegressor":
        """The fitted ``MCDropoutRegressor`` of the same settings and seed, with no new training.

        If this ensemble was trained with dropout, that model's network would be trained as the
        first member was, on the same device. If ``dropout="auto"`` trained it with none, the first
        member gets ``MCDropoutRegressor``'s default share at prediction only, which is not the
        same model. With ``dropout=0`` the epistemic spread is 0. Both of those give a warning.
        """
        chain, passes = self._chain, member_seeds(self.seed_, n_passes, purpose=1)
        settings = {k: v for k, v in self.settings_.items() if k != "n_members"}
        network = networks.select(self.network_, [0])
        dropout = self._resolved()["dropout"]
        if not dropout:
            consequence = "the epistemic spread is 0"
            if settings["dropout"] == "auto":
                dropout = network.body.dropout = MCDropoutRegressor._dropout
                consequence = f"a share of {dropout} is dropped at prediction only"
            warn_user(
                f"This ensemble was trained without dropout, so {consequence}. For a network that "
                "is trained with it, fit the ensemble with dropout=0.1."
            )
        settings["dropout"] = dropout
        first = FittedMLP(network, passes)
        return MCDropoutRegressor(**settings, n_passes=n_passes)._adopt(
            chain.with_predictor(first), self.seed_
        )


@dataclass(eq=False, repr=False, kw_only=True)
class MCDropoutRegressor(_SamplingRegressor):
    """One network, with dropout left on at prediction.

    Each pass keeps one mask for all rows and all calls, so predictions are repeatable. Dropout
    widens the quantiles, so its default share is small, and so is the epistemic spread.

    >>> X = [[row / 50] for row in range(50)]
    >>> MCDropoutRegressor(n_steps=5).fit(X, range(50)).predict_uncertainty(X).epistemic.shape
    (50,)
    """

    n_passes: int = 30

    _dropout = 0.005
