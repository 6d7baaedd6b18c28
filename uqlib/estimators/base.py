"""The base class: encoding, scaling, calibration and saving for every estimator."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from numbers import Integral
from typing import Any, ClassVar, TypeVar

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted
from torch import Tensor, nn

from ..distributions import Calibrated, Predictive, Uncertainty, conformal_scores
from ..distributions.base import Array, concatenate
from ..training import fast_products, resolve_device
from . import files
from .encoding import Encoding, as_table, as_target
from .settings import check_settings

R = TypeVar("R", bound="Regressor")

#: Predictions are made this many rows at a time.
CHUNK_ROWS = 8192


@dataclass
class Rows:
    """Standardised rows. The last ``held_out`` are validation rows that the user chose."""

    x: Tensor
    y: Tensor
    held_out: int


def in_chunks(function: Any, x: Tensor, network: nn.Module, rows: int, axis: int = 0) -> Tensor:
    """``function`` on the network's device, of some rows at a time so that memory stays small."""
    device = next(network.parameters()).device
    chunks = x.split(rows if device.type == "cpu" else 16 * rows)
    return torch.cat([function(chunk.to(device)).cpu() for chunk in chunks], axis)


class Regressor(RegressorMixin, BaseEstimator):
    """What every estimator shares. A subclass supplies a network and a predictive distribution.

    ``X`` is an array or a DataFrame, which may hold text, categories, booleans, dates and empty
    cells. Columns are matched by name. Results are in the target's unit.
    """

    quantiles: Any
    validation_fraction: float
    random_state: Any
    device: str
    verbose: bool
    network_: Any

    #: Whether X may be windows (rows, steps, inputs), and y several targets.
    _takes_series: ClassVar[bool] = False
    #: The settings for which ``None`` means a choice made from the data.
    _automatic: ClassVar[tuple[str, ...]] = ()

    def _robust(self) -> bool:
        """Whether to scale inputs by their deciles, for a network that draws outliers in."""
        return False

    def _network(self, seeds: Sequence[int]) -> nn.Module:
        """An untrained network for ``encoding_``, with one member for each seed."""
        raise NotImplementedError

    def _train(self: R, copies: Sequence[R], rows: Sequence[Rows]) -> None:
        """Give each prepared copy of this estimator a ``network_`` trained on its rows."""
        raise NotImplementedError

    def _distribution(self, x: Tensor) -> Predictive:
        """The standardised target's distribution at standardised inputs."""
        raise NotImplementedError

    def _member_seeds(self, count: int | None = None, purpose: int = 0) -> list[int]:
        count = count or self.settings_.get("n_members", 1)
        return np.random.SeedSequence([self.seed_, purpose]).generate_state(count).tolist()

    def _split(self, rows: Rows, seed: int) -> tuple[Array, Array]:
        """A member's training and validation rows."""
        n, held_out = len(rows.y), rows.held_out
        order = np.arange(n) if held_out else np.random.default_rng(seed).permutation(n)
        if not held_out and self.validation_fraction:
            held_out = min(max(1, round(self.validation_fraction * n)), n - 1)
        return order[: n - held_out], order[n - held_out :]

    def _adopt(self, encoding: Encoding, seed: int | None = None) -> None:
        """Set the learned attributes that do not come from training."""
        self.settings_ = self.get_params(deep=False)
        if seed is None and isinstance(self.random_state, Integral):
            seed = int(self.random_state)
        elif seed is None and self.random_state is None:  # the global generator is left alone
            seed = int(np.random.default_rng().integers(2**32))
        elif seed is None:
            seed = int(check_random_state(self.random_state).randint(2**31))
        self.seed_, self.encoding_, self.n_features_in_ = seed, encoding, len(encoding.columns)
        self.scores_: Array | None = None
        if encoding.named:
            self.feature_names_in_ = np.array([c["name"] for c in encoding.columns], object)

    def _prepare(self, X: Any, y: Any, X_val: Any, y_val: Any) -> tuple[Encoding, Rows]:
        check_settings(self.get_params(deep=False), self._automatic)
        resolve_device(self.device)
        table, steps = as_table(X, self._takes_series)
        target = as_target(y, len(table) // (steps or 1), self._takes_series)
        if len(target) < 2:
            raise ValueError("X has 1 sample, and fitting needs at least 2. Give it more rows.")
        if (X_val is None) != (y_val is None):
            raise ValueError("Give both X_val and y_val, or neither.")
        encoding = Encoding.fit(table, steps, target, self._robust())
        x, held_out = encoding.inputs(table), 0
        if X_val is not None:
            x_val = encoding.inputs(self._matched(X_val, encoding))
            held_out, x = len(x_val), np.concatenate([x, x_val])
            target = np.concatenate([target, as_target(y_val, held_out, self._takes_series)])
        y = torch.from_numpy(encoding.target(target))
        return encoding, Rows(torch.from_numpy(x), y, held_out)

    def _matched(self, X: Any, encoding: Encoding) -> pd.DataFrame:
        return encoding.match(*as_table(X, self._takes_series), type(self).__name__)

    def _inputs(self, X: Any) -> Tensor:
        check_is_fitted(self, "network_")
        return torch.from_numpy(self.encoding_.inputs(self._matched(X, self.encoding_)))

    def fit(self: R, X: Any, y: Any, X_val: Any = None, y_val: Any = None) -> R:
        """Train on ``X`` and ``y``. Validation rows are drawn at random unless they are given.

        If training fails or is interrupted, the estimator stays as it was before the call.
        """
        fresh = clone(self)
        encoding, rows = fresh._prepare(X, y, X_val, y_val)
        fresh._adopt(encoding)
        try:
            fresh._train([fresh], [rows])
        except KeyboardInterrupt:
            raise KeyboardInterrupt(
                "Training was interrupted, and the estimator is unchanged. For a shorter fit, "
                "lower max_epochs or n_steps, or use fewer rows."
            ) from None
        self.__dict__.pop("feature_names_in_", None)
        self.__dict__.update({k: v for k, v in vars(fresh).items() if k.endswith("_")})
        return self

    def _distributions(self, X: Any, calibrated: bool = False) -> Iterator[Predictive]:
        """The distribution of some rows at a time, so that memory stays small."""
        for x in self._inputs(X).split(CHUNK_ROWS):
            with torch.no_grad(), fast_products():
                standard = self._distribution(x)
            own = standard.rescaled(
                *map(np.array, (self.encoding_.y_shift, self.encoding_.y_scale))
            )
            yield Calibrated(own, self.scores_) if calibrated and self.scores_ is not None else own

    def _answer(self, X: Any, question: Callable[[Predictive], Array]) -> Array:
        answer = np.concatenate([question(part) for part in self._distributions(X, True)])
        if not np.isfinite(answer).all():
            raise ValueError(
                f"The prediction for row {np.argwhere(~np.isfinite(answer))[0, 0]} is not finite. "
                "Check that row for extreme values."
            )
        return answer

    def predict_distribution(self, X: Any) -> Predictive:
        """Each row's distribution, with the method's own parameters as attributes."""
        whole = concatenate(list(self._distributions(X)))
        return whole if self.scores_ is None else Calibrated(whole, self.scores_)

    def predict(self, X: Any) -> Array:
        """The mean, or a quantile model's median: (n,)."""
        return self._answer(X, lambda part: part.prediction)

    def predict_quantiles(self, X: Any, quantiles: ArrayLike | None = None) -> Array:
        """(n, levels), never crossing, at the estimator's ``quantiles`` or at those given."""

        def at_levels(part: Predictive) -> Array:
            own = getattr(part, "levels", self.settings_["quantiles"])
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
        distribution = concatenate(list(self._distributions(X)))
        target = as_target(y, len(X), self._takes_series)
        if target.shape[1:] != np.shape(self.encoding_.y_shift):
            raise ValueError(f"y has shape {target.shape}. Give the same targets as to fit.")
        self.scores_ = conformal_scores(distribution, target)
        return self

    def save(self, path: str | os.PathLike) -> None:
        """Write the fitted model to one file, for :func:`uqlib.load`."""
        check_is_fitted(self, "network_")
        if type(self) is not _estimators().get(type(self).__name__) or isinstance(
            self.settings_.get("head"), nn.Module
        ):
            raise ValueError(
                "A model file holds no code, so it cannot hold your own estimator class or head. "
                "Save model.network_.state_dict() with PyTorch instead."
            )
        arrays = {f"network.{name}": value for name, value in self.network_.state_dict().items()}
        if self.scores_ is not None:
            arrays["scores"] = torch.tensor(self.scores_)
        settings = self.settings_ | {"device": "auto"}
        if isinstance(settings["random_state"], np.random.RandomState):
            settings["random_state"] = self.seed_
        header = {"class": type(self).__name__, "settings": settings, "seed": self.seed_}
        files.write(path, header | {"encoding": asdict(self.encoding_)}, arrays)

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
    header, arrays = files.read(path)
    estimator = _estimators().get(header["class"])
    if estimator is None or not set(header["settings"]) <= set(estimator._get_param_names()):
        raise ValueError(f"{path} holds a {header['class']} of a newer uqlib. Upgrade uqlib.")
    settings = {k: tuple(v) if isinstance(v, list) else v for k, v in header["settings"].items()}
    model = estimator(**settings)
    model._adopt(Encoding(**header["encoding"]), header["seed"])
    if "scores" in arrays:
        model.scores_ = arrays.pop("scores").numpy()
    network = model._network(model._member_seeds())
    state = {name.removeprefix("network."): value for name, value in arrays.items()}
    for name, buffer in network.named_buffers():
        if not buffer.numel():  # its shape depends on the training rows
            buffer.resize_(state[name].shape)
    network.load_state_dict(state)
    model.network_ = network.to(resolve_device(device)).eval()
    return model
