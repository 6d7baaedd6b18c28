"""From a user's table to standardised inputs. The state is JSON.

Parameters
----------
table
    The rows, from :func:`as_table`.
steps
    The length of a window, or ``None`` for a table.
robust
    Whether to scale numbers by their deciles, for a learner that draws outliers in.
owner
    The estimator's name, for errors.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.preprocessing import StandardScaler

from uqlib.distributions.base import Array

from . import columns, extremes
from .values import label


def _is_named(table: pd.DataFrame) -> bool:
    return all(isinstance(name, str) for name in table.columns)


def _loosely(name: Any) -> str:
    return " ".join(label(name).split())


def _centre_and_scale(column: columns.Column, inputs: Array, robust: bool) -> tuple[Array, Array]:
    scaler = StandardScaler().fit(inputs)
    centre, scale = scaler.mean_, scaler.scale_
    if robust and column["kind"] in ("number", "duration", "time"):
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

    columns: list[columns.Column]  #: each one's name and kind, and what was learned of it
    named: bool  #: whether the table had column names
    steps: int | None
    x_shift: list[float]  #: taken from each input
    x_gain: list[float]  #: which then multiplies it

    @classmethod
    def learn(cls, table: pd.DataFrame, steps: int | None, robust: bool) -> tuple["Encoder", Array]:
        """The encoder and the table's inputs, from one visit to each column."""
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
        if (given := table.columns.tolist()) == names:
            return table
        # Only the numbers 0, 1, 2… of an array are no names.
        named = all(own != list(range(len(own))) for own in (names, given))
        if named or set(given) == set(names):
            places: dict = {_loosely(own): p for p, own in enumerate(given)}
            places |= {(own,): p for p, own in enumerate(map(_plain, given))}
            found = [places.get((own,), places.get(_loosely(own), -1)) for own in names]
            lost = [own for own, place in zip(self.columns, found) if place < 0]
            if used := [own["name"] for own in lost if own["kind"] != "unused"]:
                raise ValueError(f"X lacks the column(s) {used}, which {owner} was fitted with.")
            return table.iloc[:, found].set_axis(pd.Index(names, tupleize_cols=False), axis=1)
        if table.shape[1] != len(names):
            raise ValueError(
                f"X has {table.shape[1]} features, but {owner} is expecting {len(names)} "
                "features as input."
            )
        return table

    def inputs(self, table: pd.DataFrame) -> Array:
        """A matched table as float32: (rows, inputs), or (rows, steps, inputs)."""
        shift, gain, notes = np.array(self.x_shift), np.array(self.x_gain), list[str]()
        result, end = np.zeros((len(shift), len(table)), np.float32), 0
        # Taking a column out of a frame is slow, so a few rows are taken out together.
        few = [table.iloc[row].tolist() for row in range(len(table))] if len(table) <= 8 else []
        places, quick = list[int](), list[list]()
        for place, column in enumerate(self.columns):
            part = slice(end, end := end + column.get("inputs", 0))
            # A column that was empty throughout may hold anything now.
            if column["kind"] == "unused" or (column["gaps"] and not any(self.x_gain[part])):
                continue
            if few and (inputs := columns.as_in_training(column, [own[place] for own in few])):
                places += range(part.start, end)
                quick += inputs
            else:
                found = columns.encode(column, table.iloc[:, place], notes)
                result[part] = ((found - shift[part]) * gain[part]).T
        if places:
            result[places] = (np.array(quick, float) - shift[places, None]) * gain[places, None]
        rows = self._rows(result)
        extremes.warn(notes, len(rows))
        return rows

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
