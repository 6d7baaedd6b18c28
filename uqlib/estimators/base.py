"""The base class: scikit-learn's methods, on a chain whose learner a subclass chooses."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, ClassVar, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from .. import saving
from ..chain import CHUNK_ROWS, Chain  # noqa: F401
from ..distributions import Conformal, Predictive, Uncertainty
from ..distributions.base import Array, concatenate
from ..learners import Job, Learner, Rows
from ..learners.base import in_chunks  # noqa: F401
from ..training import resolve_device
from .encoding import Encoding
from .settings import check_settings

R = TypeVar("R", bound="Regressor")


class Regressor(RegressorMixin, BaseEstimator):
    """What every estimator shares. A subclass stores its settings, and chooses a learner.

    ``X`` is an array or a DataFrame, which may hold text, categories, booleans, dates and empty
    cells. Columns are matched by name. Results are in the target's unit.
    """

    random_state: Any

    #: Whether X may be windows (rows, steps, inputs), and y several targets.
    _takes_series: ClassVar[bool] = False
    #: Whether to scale inputs by their deciles, for a learner that draws outliers in.
    _robust: ClassVar[bool] = False
    #: Whether it answers at any level, so that ``quantiles`` only sets the default ones.
    _any_level: ClassVar[bool] = False
    #: The settings for which ``None`` means a choice made from the data.
    _automatic: ClassVar[tuple[str, ...]] = ()
    #: What a model file that lacks one of these settings was fitted with.
    _formerly: ClassVar[dict[str, Any]] = {}

    def _learner(self, rows: int) -> Learner:
        """The learner for a table of so many rows."""
        raise NotImplementedError

    def _seed(self) -> int:
        if self.random_state is None:  # the global generator is left alone
            return int(np.random.default_rng().integers(2**32))
        if isinstance(self.random_state, Integral):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(2**31))

    def _begin(self, *data: Any) -> tuple[Chain, Rows]:
        self.settings_ = self.get_params(deep=False)
        check_settings(self.settings_, self._automatic)
        resolve_device(self.settings_.get("device", "cpu"))
        return Chain.begin(type(self).__name__, self._takes_series, self._robust, *data)

    def _finish(self, begun: Sequence[tuple[Chain, Rows]], seeds: Sequence[int]) -> list[Chain]:
        learners = {size: self._learner(size) for size in {len(rows.y) for _, rows in begun}}
        jobs = [Job(learners[len(rows.y)], rows, seed) for (_, rows), seed in zip(begun, seeds)]
        predictors = jobs[0].learner.fit_together(jobs).predictors
        return [chain.ending_in(own) for (chain, _), own in zip(begun, predictors)]

    def _adopt(self: R, chain: Chain, seed: int) -> R:
        self.chain_, self.seed_, self.settings_ = chain, seed, self.get_params(deep=False)
        names = [column["name"] for column in chain.encoder.columns]
        self.n_features_in_ = len(names)
        self.__dict__.pop("feature_names_in_", None)
        if chain.encoder.named:
            self.feature_names_in_ = np.array(names, object)
        return self

    @property
    def _chain(self) -> Chain:
        check_is_fitted(self, "chain_")
        return self.chain_

    @property
    def network_(self) -> Any:
        return self._chain.predictor.network

    @network_.setter
    def network_(self, network: Any) -> None:
        self._chain.predictor.network = network

    @property
    def scores_(self) -> Array | None:
        return getattr(self._chain.calibrator, "scores", None)

    @scores_.setter
    def scores_(self, scores: Array | None) -> None:
        self.chain_ = replace(self._chain, calibrator=None if scores is None else Conformal(scores))

    @property
    def history_(self) -> Any:
        if (history := self._chain.predictor.history) is None:
            raise AttributeError("This model has no history_: a model file does not keep one.")
        return history

    @property
    def encoding_(self) -> Encoding:
        return Encoding(*vars(self._chain.encoder).values(), *vars(self._chain.target).values())

    def fit(self: R, X: Any, y: Any, X_val: Any = None, y_val: Any = None) -> R:
        """Train on ``X`` and ``y``. Validation rows are drawn at random unless they are given.

        If training fails or is interrupted, the estimator stays as it was before the call.
        """
        fresh = clone(self)
        begun, seed = fresh._begin(X, y, X_val, y_val), fresh._seed()
        try:
            (chain,) = fresh._finish([begun], [seed])
        except KeyboardInterrupt:
            raise KeyboardInterrupt(
                "Training was interrupted, and the estimator is unchanged. For a shorter fit, "
                "lower max_epochs or n_steps, or use fewer rows."
            ) from None
        return self._adopt(chain, seed)

    def _answer(self, X: Any, question: Callable[[Predictive], Array]) -> Array:
        parts = map(self._chain.calibrated, self._chain.distributions(X))
        answer = np.concatenate([question(part) for part in parts])
        if not np.isfinite(answer).all():
            raise ValueError(
                f"The prediction for row {np.argwhere(~np.isfinite(answer))[0, 0]} is not finite. "
                "Check that row for extreme values."
            )
        return answer

    def predict_distribution(self, X: Any) -> Predictive:
        """Each row's distribution, with the method's own parameters as attributes."""
        return self._chain.calibrated(concatenate(list(self._chain.distributions(X))))

    def predict(self, X: Any) -> Array:
        """The mean, or a quantile model's median: (n,)."""
        return self._answer(X, lambda part: part.prediction)

    def predict_quantiles(self, X: Any, quantiles: ArrayLike | None = None) -> Array:
        """(n, levels), never crossing, at the estimator's ``quantiles`` or at those given."""

        def at_levels(part: Predictive) -> Array:
            own = self.settings_["quantiles"]
            own = own if self._any_level else getattr(part, "levels", own)
            return part.quantile(own if quantiles is None else quantiles)

        return self._answer(X, at_levels)

    def predict_interval(self, X: Any, coverage: float = 0.9) -> Array:
        """The central interval, (n, 2), with lower ≤ upper."""
        return self._answer(X, lambda part: part.interval(coverage))

    def predict_uncertainty(self, X: Any) -> Uncertainty:
        """``.aleatoric`` and ``.epistemic``: standard deviations, (n,). Calibration leaves them."""
        both = self._answer(X, lambda part: np.stack(part.uncertainty, -1))
        return Uncertainty(both[..., 0], both[..., 1])

    def calibrate(self: R, X: Any, y: Any) -> R:
        """Calibrate intervals and quantiles, by split conformal prediction, on rows never fitted.

        An interval of any coverage then holds at least that share of new rows on average, if
        they and these rows are exchangeable. That is a promise for all rows together, not for
        each one. It replaces any earlier calibration, and fitting again discards it.
        """
        distribution = concatenate(list(self._chain.distributions(X)))
        self.scores_ = Conformal.fit(distribution, self._chain.targets(y, len(X))).scores
        return self

    def save(self, path: str | os.PathLike) -> None:
        """Write the fitted model to one file, for :func:`uqlib.load`."""
        chain, settings = self._chain, self.settings_ | {"device": "auto"}
        own_part = "learner" in settings or not isinstance(settings.get("head", ""), str)
        if own_part or type(self) is not _estimators().get(type(self).__name__):
            raise ValueError(
                "A model file holds no code, so it cannot hold your own estimator class, learner "
                "or head. Use pickle, or save model.network_.state_dict() with PyTorch."
            )
        if isinstance(settings["random_state"], np.random.RandomState):
            settings["random_state"] = self.seed_
        header = {"class": type(self).__name__, "settings": settings, "seed": self.seed_}
        saving.save(path, header, chain)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.input_tags.three_d_array = tags.target_tags.multi_output = self._takes_series
        return tags


def _estimators(base: Any = Regressor) -> dict[str, Any]:
    """The library's own estimators, by name: the only classes that a model file can ask for."""
    found = {base.__name__: base} if base.__module__.startswith("uqlib.") else {}
    for subclass in base.__subclasses__():
        found |= _estimators(subclass)
    return found


def load(path: str | os.PathLike, device: str = "cpu") -> Any:
    """The model that ``save`` wrote to ``path``, on the CPU unless ``device`` says otherwise."""
    header, chain = saving.load(path, resolve_device(device))
    estimator = _estimators().get(header["class"])
    if estimator is None or not set(header["settings"]) <= set(estimator._get_param_names()):
        raise ValueError(f"{path} holds a {header['class']} of a newer uqlib. Upgrade uqlib.")
    settings = {k: tuple(v) if isinstance(v, list) else v for k, v in header["settings"].items()}
    return estimator(**estimator._formerly | settings)._adopt(chain, header["seed"])
