"""The base class: scikit-learn's methods, on a chain whose learner a subclass chooses."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, ClassVar, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from uqlib.distributions import Conformal, Predictive, Uncertainty
from uqlib.distributions.base import Array, concatenate
from uqlib.training import resolve_device
from uqlib.training.hardware import plain_torch

from .. import saving
from ..chain import Chain
from ..learners import Job, Learner, Rows
from ..learners.evidence import Evidence
from ..tables.containers import check_order
from .encoding import Encoding
from .settings import check_settings

R = TypeVar("R", bound="Regressor")


class Regressor(RegressorMixin, BaseEstimator):
    """What every estimator shares. A subclass stores its settings, and chooses a learner.

    Results are in the target's unit. Rows unlike the training rows get an
    :class:`~uqlib.UnfamiliarRowsWarning`.

    Parameters
    ----------
    X
        An array, a DataFrame, a dict or list of dicts, or a sparse matrix. It may hold text,
        categories, booleans, dates, times and empty cells. Columns are matched by name.
    y
        The target of each row, paired by position.
    X_val, y_val
        Rows to validate on, in place of ones drawn at random.
    sample_weight
        How much each row counts, in training and in calibration. 0 leaves a row out.
    groups
        A label for each row, such as a customer. A group is never split between training and
        validation, so the intervals hold for new groups. Copies of a row need no label.
    coverage
        The share of targets that an interval should hold, such as 0.9.
    quantiles
        The levels of ``predict_quantiles``. A quantile model is trained at these alone.
    bounds
        The target's (lowest, highest) possible values, with ``None`` for no bound. ``"auto"``
        finds them: 0 if no target passes it, 1 for shares, 100 for percentages, and an end at
        which targets pile up. Either way, a value on which they pile up gets a probability of its
        own. ``None`` does neither.
    evidence
        ``"counted"`` takes the epistemic spread from how many training rows are like the new one,
        and gives ``predict_novelty`` and ``choose``. ``"learned"`` leaves the method's own.
    random_state
        The seed.
    device
        ``"cpu"``, ``"cuda"``, or ``"auto"`` for a GPU only if the fit is large enough to gain.
    verbose
        Whether to show a progress bar.
    path
        The model's file.
    """

    random_state: Any

    #: Whether X may be windows (rows, steps, inputs), and y several targets.
    _takes_series: ClassVar[bool] = False
    #: Whether to scale inputs by their deciles, for a learner that draws outliers in.
    _robust: ClassVar[bool] = False
    #: Whether it answers at any level, so that ``quantiles`` only sets the default ones.
    _any_level: ClassVar[bool] = False
    #: The settings for which ``None`` or ``"auto"`` means a choice made from the data.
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
        kind = type(self).__name__, self._takes_series, self._robust
        return Chain.begin(*kind, self.settings_.get("bounds"), *data)

    def _finish(self, begun: Sequence[tuple[Chain, Rows]], seeds: Sequence[int]) -> list[Chain]:
        learners = {size: self._learner(size) for size in {len(rows.y) for _, rows in begun}}
        jobs = [Job(learners[len(rows.y)], rows, seed) for (_, rows), seed in zip(begun, seeds)]
        with plain_torch():
            predictors = jobs[0].learner.fit_together(jobs).predictors
            chains = [chain.ending_in(own) for (chain, _), own in zip(begun, predictors)]
            for chain, job in zip(chains, jobs):
                if self.settings_.get("evidence") == "counted":
                    chain.evidence = Evidence.fit(chain.predictor, job.rows, job.seed)
        return chains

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
        calibrator = self._chain.calibrator
        return None if calibrator is None else np.sort(np.abs(calibrator.scores), axis=0)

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

    def fit(
        self: R,
        X: Any,
        y: Any,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight: Any = None,
        groups: Any = None,
    ) -> R:
        """Train on ``X`` and ``y``. Validation rows are drawn at random unless they are given.

        If training fails or is interrupted, the estimator stays as it was before the call.
        """
        fresh = clone(self)
        begun, seed = fresh._begin(X, y, X_val, y_val, sample_weight, groups), fresh._seed()
        try:
            (chain,) = fresh._finish([begun], [seed])
        except KeyboardInterrupt:
            raise KeyboardInterrupt(
                "Training was interrupted, and the estimator is unchanged. For a shorter fit, "
                "lower max_epochs or n_steps, or use fewer rows."
            ) from None
        return self._adopt(chain, seed)

    def _answer(
        self, X: Any, question: Callable[[Predictive], Array], spreads: bool = False
    ) -> Array:
        chain = self._chain
        parts = map(chain.finished, chain.distributions(chain.inputs(X), spreads))
        answer = np.concatenate([question(part) for part in parts])
        if not np.isfinite(answer).all():
            raise ValueError(
                f"The prediction for row {np.argwhere(~np.isfinite(answer))[0, 0]} is not finite. "
                "Check that row for extreme values."
            )
        return answer

    def predict_distribution(self, X: Any) -> Predictive:
        """Each row's distribution, with the method's own parameters as attributes."""
        chain = self._chain
        return chain.finished(concatenate(list(chain.distributions(chain.inputs(X)))))

    def predict(
        self, X: Any, return_interval: float | None = None, return_std: bool = False
    ) -> Any:
        """The mean, or a quantile model's median: (n,). These two options pass through a Pipeline.

        Parameters
        ----------
        return_interval
            A coverage, to get (prediction, interval). ``True`` is 0.9.
        return_std
            Whether to get (prediction, standard deviation of the whole distribution).
        """
        if return_interval is None or return_interval is False:
            if not return_std:
                return self._answer(X, lambda part: part.prediction)
            both = self._answer(X, lambda part: np.stack([part.prediction, part._std()], -1))
            return both[..., 0], both[..., 1]
        if return_std:
            raise ValueError("Ask for one of return_interval and return_std at a time.")
        both = self._answer(
            X, partial(_summary, 0.9 if return_interval is True else return_interval)
        )
        return both[..., 0], both[..., 1:3]

    def predict_frame(self, X: Any, coverage: float = 0.9) -> pd.DataFrame:
        """The prediction, lower and upper limits and both spreads, with the index of ``X``."""
        found = self._answer(X, partial(_summary, coverage), spreads=True)
        names: Any = ["prediction", "lower", "upper", "aleatoric", "epistemic"]
        if found.ndim == 3:  # the columns are (target, name)
            names = pd.MultiIndex.from_product([range(found.shape[1]), names])
        index = X.index if isinstance(X, pd.DataFrame) else None
        return pd.DataFrame(found.reshape(len(found), -1), index, names)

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
        both = self._answer(X, lambda part: np.stack(part.uncertainty, -1), spreads=True)
        return Uncertainty(both[..., 0], both[..., 1])

    def calibrate(self: R, X: Any, y: Any, sample_weight: Any = None) -> R:
        """Calibrate intervals and quantiles, by split conformal prediction, on rows never fitted.

        Each quantile then holds its level, and an interval of any coverage holds at least that
        share of new rows on average, if they and these rows are exchangeable. That is a promise
        for all rows together, not for each one. It replaces any earlier calibration, and fitting
        again discards it.
        """
        self.chain_ = self._chain.calibrated(X, y, sample_weight)
        return self

    def update(
        self: R, X: Any, y: Any, window: int = 365, rate: float | None = None, delay: int = 0
    ) -> R:
        """Adapt the calibration to newly observed rows, in time order, without training again.

        Each level's share of outcomes then stays near its promise in the long run, even as the
        world drifts, and ``predict`` follows the calibrated median. ``save`` keeps the state.

        Parameters
        ----------
        window
            How many of the latest outcomes set the quantiles: the span over which you want the
            coverage to hold, such as a year of days.
        rate
            How far each outcome moves a level: by default 7 / ``window``, and at most 0.1. 0 leaves
            a plain rolling window.
        delay
            How many later rows you predict before a row's outcome is known: 13 for daily
            forecasts 14 days ahead.
        """
        check_settings({"window": window, "delay": delay})
        check_settings({"rate": (rate := min(0.1, 7 / window) if rate is None else rate)})
        self.chain_ = self._chain.updated(X, y, rate, window, delay)
        return self

    @property
    def _evidence(self) -> Evidence:
        if self._chain.evidence is None:
            raise ValueError("This needs counted evidence. Fit the model with evidence='counted'.")
        return self._chain.evidence

    def predict_novelty(self, X: Any) -> Array:
        """A conformal p-value for each row: small if few ordinary rows have so little evidence.

        About 5% of rows like the training rows fall at or below 0.05. After ``calibrate`` that is
        a guarantee, on average.
        """
        return self._evidence.p_values(self._chain.inputs(X))

    def choose(self, X: Any, n: int) -> Array:
        """The positions of the rows of ``X`` whose targets would teach most about all of ``X``.

        The evidence is counted again after each pick. Chosen rows are no fair sample, so do not
        calibrate or test on them.

        Parameters
        ----------
        n
            How many rows to choose.
        """
        evidence, x = self._evidence, self._chain.inputs(X)
        if not isinstance(n, Integral) or not 0 < n <= len(x):
            raise ValueError(
                f"n must be a whole number from 1 to {len(x)}, the rows of X, not {n!r}."
            )
        with plain_torch():
            return evidence.choose(self._chain.predictor, x, n)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² of ``predict``. :mod:`uqlib.scorers` score the intervals."""
        check_order(X, y=y)
        return super().score(X, y, sample_weight)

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
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        tags.input_tags.three_d_array = tags.target_tags.multi_output = self._takes_series
        return tags


def _summary(coverage: float, part: Predictive) -> Array:
    spreads = np.stack(part.uncertainty, -1)
    return np.concatenate([part.prediction[..., None], part.interval(coverage), spreads], -1)


def _estimators(base: Any = Regressor) -> dict[str, Any]:
    """The library's own estimators, by name: the only classes that a model file can ask for."""
    found = {base.__name__: base} if base.__module__.startswith("uqlib.") else {}
    for subclass in base.__subclasses__():
        found |= _estimators(subclass)
    return found


def load(path: str | os.PathLike, device: str = "cpu") -> Any:
    """The model that ``save`` wrote.

    Parameters
    ----------
    path
        Its file, of any released format.
    device
        Where to put its networks.
    """
    header, chain = saving.load(path, resolve_device(device))
    estimator = _estimators().get(header["class"])
    if estimator is None or not set(header["settings"]) <= set(estimator._get_param_names()):
        raise ValueError(f"{path} holds a {header['class']} of a newer uqlib. Upgrade uqlib.")
    settings = {k: tuple(v) if isinstance(v, list) else v for k, v in header["settings"].items()}
    return estimator(**estimator._formerly | settings)._adopt(chain, header["seed"])
