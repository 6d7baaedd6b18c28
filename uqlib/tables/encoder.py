"""From a user's table and target to standardised arrays. The state is JSON."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.preprocessing import StandardScaler
from sklearn.utils import check_array, column_or_1d

from ..distributions.base import Array
from . import columns


def as_table(X: Any, windows: bool) -> tuple[pd.DataFrame, int | None]:
    """``X`` as a DataFrame, and the number of steps if it was (rows, steps, inputs)."""
    if isinstance(X, pd.DataFrame):
        if X.columns.has_duplicates:
            twice = X.columns[X.columns.duplicated()].tolist()
            raise ValueError(f"Columns {twice} appear more than once. Give each its own name.")
        if 0 in X.shape:
            raise ValueError(f"X is empty, with shape {X.shape}. It needs rows and columns.")
        return X, None
    if hasattr(X, "columns") and hasattr(X, "to_dict"):  # another library's data frame
        return pd.DataFrame({name: X[name].to_list() for name in X.columns}), None
    array = check_array(X, dtype=None, ensure_all_finite=False, allow_nd=True)
    if array.ndim == 2:
        return pd.DataFrame(array, copy=False), None
    if array.ndim > 3 or not windows:
        raise ValueError(
            f"X has shape {array.shape}, and this estimator takes (rows, inputs). Flatten it "
            "with X.reshape(len(X), -1), or give (rows, steps, inputs) to RBARegressor."
        )
    return pd.DataFrame(array.reshape(-1, array.shape[2]), copy=False), array.shape[1]


def as_target(y: Any, rows: int, several: bool) -> Array:
    """``y`` as finite floats, (rows,) or, where ``several`` allows it, (rows, targets)."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    array = np.asarray(y)
    if array.ndim not in (1, 2) or len(array) != rows:
        raise ValueError(f"X has {rows} rows and y has shape {array.shape}. Give one for each.")
    if array.ndim == 2 and not several:
        if array.shape[1] != 1:
            raise ValueError(
                f"y has {array.shape[1]} targets, and this estimator takes one. Fit a model for "
                "each, or use RBARegressor, which takes several."
            )
        array = column_or_1d(array, warn=True)
    if array.dtype.kind in "mM":
        raise ValueError("y holds dates or durations. Convert it to a number, such as days.")
    table = pd.DataFrame(array)
    target = np.column_stack([columns.as_numbers("y", table[name]) for name in table])
    bad = ~np.isfinite(target).all(1)
    if bad.any():
        raise ValueError(
            f"y has {bad.sum()} missing (NaN) or infinite value(s), the first in row "
            f"{bad.argmax()} (counting from 0). Drop those rows, or fill them in."
        )
    return target.reshape(array.shape)


def _is_named(table: pd.DataFrame) -> bool:
    return all(isinstance(name, str) for name in table.columns)


def _centre_and_scale(column: columns.Column, inputs: Array, robust: bool) -> tuple[Array, Array]:
    scaler = StandardScaler().fit(inputs)
    centre, scale = scaler.mean_, scaler.scale_
    if robust and column["kind"] == "number":
        # Outliers inflate a standard deviation, and would squeeze the other rows together.
        low, centre[0], high = np.quantile(inputs[:, 0], [0.1, 0.5, 0.9])
        if high - low > 1e-6 * scale[0]:
            scale[0] = min(scale[0], (high - low) / 2.563)  # 2.563 for a standard normal
    # Indicators keep their scale: standardising would blow a rare one up.
    if column["kind"] == "category":
        scale[:] = 1
    if column["gaps"]:
        scale[-1] = 1
    return centre, scale


@dataclass
class Encoder:
    """What was learned of the training rows. A constant input is ignored from then on."""

    columns: list[columns.Column]
    named: bool
    steps: int | None
    x_shift: list[float]
    x_gain: list[float]

    @classmethod
    def learn(cls, table: pd.DataFrame, steps: int | None, robust: bool) -> tuple["Encoder", Array]:
        """The encoder and the table's inputs, from one visit to each column.

        ``robust`` scales numbers by their deciles, for a learner that draws outliers in.
        """
        own, blocks = cls([], _is_named(table), steps, [], []), []
        for name, values in table.items():
            column, inputs = columns.learn(_plain(name), values)
            own.columns.append(column)
            if inputs is not None:
                column["inputs"] = inputs.shape[1]
                centre, scale = _centre_and_scale(column, inputs, robust)
                gain = np.any(inputs != inputs[0], 0) / scale
                own.x_shift += centre.tolist()
                own.x_gain += gain.tolist()
                blocks.append(((inputs - centre) * gain).T.astype(np.float32))
        if not blocks:
            raise ValueError("No usable column is left. Give X numbers, categories or dates.")
        return own, own._rows(np.concatenate(blocks))

    def match(self, table: pd.DataFrame, steps: int | None, owner: str) -> pd.DataFrame:
        """The table's columns in training order: by name where there are names."""
        if steps != self.steps:
            wanted = "a table" if self.steps is None else f"windows of {self.steps} steps"
            raise ValueError(f"{owner} was fitted on {wanted}. Give X the same shape.")
        names = [column["name"] for column in self.columns]
        given = [_plain(name) for name in table.columns]
        if (self.named and _is_named(table)) or set(given) == set(names):
            used = [column["name"] for column in self.columns if column["kind"] != "unused"]
            if missing := [name for name in used if name not in given]:
                raise ValueError(f"X lacks the column(s) {missing}, which {owner} was fitted with.")
            return table.set_axis(pd.Index(given, tupleize_cols=False), axis=1).reindex(
                columns=names
            )
        if table.shape[1] != len(names):
            raise ValueError(
                f"X has {table.shape[1]} features, but {owner} is expecting {len(names)} "
                "features as input."
            )
        return table

    def inputs(self, table: pd.DataFrame) -> Array:
        """A matched table as float32: (rows, inputs), or (rows, steps, inputs)."""
        result, start = np.empty((len(self.x_shift), len(table)), np.float32), 0
        for place, column in enumerate(self.columns):
            if column["kind"] != "unused":
                inputs = columns.encode(column, table.iloc[:, place])
                part = slice(start, start := start + inputs.shape[1])
                result[part] = ((inputs - self.x_shift[part]) * self.x_gain[part]).T
        return self._rows(result)

    def _rows(self, result: Array) -> Array:
        if not np.isfinite(result).all():
            raise ValueError(
                f"X has a value too large to compute with, in row "
                f"{np.isfinite(result).all(0).argmin() // (self.steps or 1)}. Correct it."
            )
        rows = np.ascontiguousarray(result.T)
        return rows if self.steps is None else rows.reshape(-1, self.steps, len(result))

    def continuous(self) -> list[int]:
        """The places of the inputs that are numbers or times, and not indicators or cycles."""
        used = [column for column in self.columns if column["kind"] != "unused"]
        starts = np.cumsum([0, *(column["inputs"] for column in used)]).tolist()
        return [start for start, column in zip(starts, used) if column["kind"] != "category"]

    def sources(self) -> list[int]:
        """For each input, the number of its column among those that are used."""
        sizes = [column["inputs"] for column in self.columns if column["kind"] != "unused"]
        return np.repeat(np.arange(len(sizes)), sizes).tolist()


def _plain(name: Any) -> str | int:
    return int(name) if isinstance(name, (int, np.integer)) else str(name)
