"""What kind of thing a column holds, and the numbers that stand for it."""

import re
import warnings
from collections import Counter
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from uqlib.distributions.base import Array

from . import cells, extremes
from .values import as_dates, as_numbers, as_seconds, distinct, loosely, refuse

#: The most frequent categories get an input each. Rarer and unseen ones share all zeros.
MOST_CATEGORIES = 200

_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid)$|^id[\W_]|^(index|unnamed: 0)$)|[a-z]I[Dd]$")
_DRESSED_NUMBER = re.compile(r"[-+−(]?[$€£]?\s?[-+]?\d[\d.,'\s]*(?:[%€$£)]|\s([^\W\d]{1,4}))?")

Column = dict[str, Any]


def _kind(name: Any, values: pd.Series) -> str:
    """The one place that decides what a column is."""
    is_id, dtype = _ID_NAME.search(str(name)), values.dtype
    if dtype.kind in "Mm" or isinstance(dtype, pd.PeriodDtype):
        return "duration" if dtype.kind == "m" else "date"
    if dtype.kind in "biufc":
        return "unused" if is_id and values.nunique() > max(20, 0.9 * values.count()) else "number"
    places, labels = distinct(values)
    counts = zip(labels, np.bincount(places % len(labels), minlength=len(labels)))
    known = {own: count for own, count in counts if count and not cells.is_missing(own)}
    rows, kinds, units = sum(known.values()), Counter[str](), set()
    for own, count in known.items():
        kind, dressed = cells.kind(own), _DRESSED_NUMBER.fullmatch(own)
        kind = "number" if dressed and kind == "text" else kind
        kinds[{"period": "date"}.get(kind, kind)] += count
        units.add(dressed and dressed[1])
    as_labels = "unused" if len(known) > max(20, rows / 2) else "category"
    if isinstance(dtype, pd.CategoricalDtype):
        inner = "" if kinds["date"] < rows else dtype.categories.inferred_type
        is_dated = inner.startswith(("date", "period"))
        return "date" if is_dated else "category" if kinds["number"] == rows else as_labels
    if pd.api.types.infer_dtype(values) in (
        "integer",
        "floating",
        "mixed-integer-float",
        "boolean",
    ):
        return _kind(name, values.astype(float))
    if kinds["code"] or (is_id and rows):
        return as_labels
    if kinds["date"] > rows / 2:
        return "date"
    if rows and kinds["time"] + kinds["duration"] == rows:
        is_clock = not kinds["duration"] and all(int(own.split(":")[0]) < 24 for own in known)
        return "time" if is_clock else "duration"
    # A few labels such as 1, 2, 3 and "4+", or "2 bed" and "3 bed", are not mistyped numbers.
    worded = units - {None}
    if len(worded) > 3 or (worded and len(known) <= 20):
        return as_labels
    is_number = kinds["number"] == rows or (kinds["number"] > rows / 2 and len(known) > 10)
    return "number" if is_number else as_labels


def learn(name: Any, values: pd.Series) -> tuple[Column, Array | None]:
    """How to encode a training column, as JSON; and its inputs, unless it is left out."""
    column: Column = {"name": name, "kind": _kind(name, values)}
    if column["kind"] == "unused":
        message = f"Column {name!r} looks like an identifier or free text, and was left out."
        warnings.warn(message, stacklevel=2)
        return column, None
    if column["kind"] == "category":
        places, labels = distinct(values)
        counts = pd.Series(np.array(labels, object)[places]).value_counts().sort_index()
        column["gaps"], counts = "" in counts, counts.drop("", errors="ignore")
        counts = counts.sort_values(ascending=False, kind="stable")
        column["categories"] = sorted(counts.index[:MOST_CATEGORIES])
        # As many new rows have an unseen label as training rows had a label of their own (Good).
        odd = (counts[:MOST_CATEGORIES] == 1).sum() + counts[MOST_CATEGORIES:].sum()
        column["usual"] = float((odd + 2) / (len(values) + 2))
        return column, _indicators(column, values, [])
    if column["kind"] == "date":
        values = as_dates(name, values)
        zone = re.sub(r".*zoneinfo/|'\)$", "", str(values.dt.tz or "UTC"))  # dateutil names a file
        column.update(zone=zone.replace("tzutc()", "UTC"), zoned=values.dt.tz is not None)
    read = _measures(column, values, [])
    if (wild := extremes.outside(read, tame := extremes.tame_range(read, 0.05))).any():
        column["tame"], read = tame, np.where(wild, np.nan, read)
        warnings.warn(
            f"Column {name!r} has {wild.sum()} value(s) far from all its others, such as "
            f"{str(values.iloc[wild.argmax()])!r} in row {wild.argmax()}. They count as missing.",
            stacklevel=2,
        )
    gaps = np.isnan(read)
    known = np.zeros(1) if gaps.all() else read[~gaps]
    if column["kind"] == "date":  # a cycle that the data do not span would only be extrapolated
        column["cycles"] = [period for period in (1, 7, 365.2425) if np.ptp(known) >= period]
    elif column["kind"] == "time":
        column["cycles"] = [86_400]
    column.update(fill=np.median(_with_cycles(column, known), 0).tolist(), gaps=bool(gaps.any()))
    column.update(fences=extremes.fences(known), usual=2 / (len(known) + 2))
    return column, _filled(column, read, [])


def describe(name: Any, values: pd.Series) -> Column:
    """How to encode a training column, as JSON."""
    return learn(name, values)[0]


def _measures(column: Column, values: pd.Series, notes: list[str]) -> Array:
    name, kind = column["name"], column["kind"]
    if kind in ("time", "duration"):
        return as_seconds(name, values)
    if kind == "number":
        if values.dtype.kind == "m" and "fences" in column:
            refuse(name, values, values.notna(), "durations", "Give numbers, as in training.")
        read = as_numbers(name, values)
        refuse(name, values, np.isinf(read), "infinite", "Use NaN for a missing value.")
        return read
    dates = pd.DatetimeIndex(as_dates(name, values))
    if (zoned := dates.tz is not None) != column.get("zoned", zoned) and dates.notna().any():
        which = "a time zone, and had none" if zoned else "no time zone, and had one"
        notes.append(f"{name!r} has {which} in training: its clock is taken as {column['zone']}")
    if zoned:  # cycles follow the training rows' clocks
        dates = dates.tz_convert(column["zone"]).tz_localize(None)
    return (dates.to_numpy() - np.datetime64(0, "s")) / np.timedelta64(1, "D")


def _with_cycles(column: Column, read: Array) -> Array:
    if not (cycles := column.get("cycles")):
        return read[:, None]
    angles = 2 * np.pi * (read[:, None] % cycles) / cycles
    return np.column_stack([read, np.sin(angles).round(9), np.cos(angles).round(9)])


def _flagged(column: Column, inputs: Array, gaps: Array, notes: list[str]) -> Array:
    if column["gaps"]:
        return np.column_stack([inputs, gaps])
    if gaps.any():
        notes.append(f"{column['name']!r} has {gaps.sum()} empty cell(s), and {extremes.NEW_GAPS}")
    return inputs


def _filled(column: Column, read: Array, notes: list[str]) -> Array:
    inputs, gaps = _with_cycles(column, read), np.isnan(read)
    inputs = np.where(gaps[:, None], column["fill"], inputs) if gaps.any() else inputs
    return _flagged(column, inputs, gaps, notes)


def _place(column: Column, label: str, spellings: dict[Any, list[int]]) -> int:
    """A label's category, by any spelling: -1 if it has none, and -2 for an empty cell."""
    known = column["categories"]
    if not spellings:
        for place, own in enumerate(known):
            marks = own.lower() in cells.MISSING and not column["gaps"]  # another reader drops NA
            spellings.setdefault("" if marks else loosely(own), []).append(place)
    is_gap = label.lower() in cells.MISSING
    found = spellings.get("" if is_gap else loosely(label), [])
    if len(found) > 1 and not is_gap:
        raise ValueError(
            f"Column {column['name']!r} has {label!r}, which could be any of the categories "
            f"{[known[place] for place in found]}. Give it as text, spelled as in training."
        )
    return found[0] if len(found) == 1 else -2 if is_gap else -1


def _indicators(column: Column, values: pd.Series, notes: list[str]) -> Array:
    (places, labels), known = distinct(values), column["categories"]
    # A number has lost its spelling, so 1 may be "01" even if "1" is a category too.
    is_text = values.dtype.kind not in "iuf"
    exact, spellings = dict(zip(known, range(len(known)))) if is_text else {}, {}  # type: Any, Any
    used = labels if places.min() < 0 else labels[:-1]
    found = [exact[own] if own in exact else _place(column, own, spellings) for own in used]
    codes = np.array(found)[places]
    if extremes.is_many(count := (codes == -1).sum(), len(codes), column.get("usual", 0)):
        example = used[found.index(-1)]
        notes.append(f"{column['name']!r} has {count} unseen categories, such as {example!r}")
    return _flagged(column, codes[:, None] == np.arange(len(known)), codes == -2, notes)


def encode(column: Column, values: pd.Series, notes: list[str] | None = None) -> Array:
    """A column's inputs, (rows, k). Empty cells get the median, and a flag if training had any.

    What is unlike the training rows is added to ``notes``, or else given as a warning.
    """
    if notes is None:
        inputs = encode(column, values, notes := [])
        extremes.warn(notes, len(values))
        return inputs
    if column["kind"] == "category":
        return _indicators(column, values, notes)
    read = _measures(column, values, notes)
    if "fences" in column:
        if (far := extremes.unfamiliar(read, column["fences"], column["usual"])) is not None:
            example = str(values.iloc[far.argmax()])
            notes.append(f"{column['name']!r} has {far.sum()} far out of range, such as {example}")
        if "tame" in column:
            read = np.where(extremes.outside(read, column["tame"]), np.nan, read)
    return _filled(column, read, notes)


def as_in_training(column: Column, few: list) -> list[list]:
    """Each input of :func:`encode`, at once, if every cell is ordinary; or else none of them."""
    gaps = [column["gaps"] and isinstance(cell, float) and cell != cell for cell in few]
    flag = [gaps] * column["gaps"]
    if column["kind"] == "category":
        known, few = column["categories"], [type(cell) is str and cell.strip() for cell in few]
        usual = all(gap or cell in known for gap, cell in zip(gaps, few))
        return [[cell == own for cell in few] for own in known] + flag if usual else []
    _, low, high, _ = column.get("fences", [0, np.inf, 0, 0])
    if column["kind"] == "date" and not column.get("zoned", True):
        days = np.array([*map(_day, few)])
        usual = ((low <= days) & (days <= high)).all()
        return _with_cycles(column, days).T.tolist() + flag if usual else []
    if column["kind"] != "number":
        return []
    few = [column["fill"][0] if gap else cell for gap, cell in zip(gaps, few)]
    usual = all(isinstance(cell, (int, float, np.integer)) and low <= cell <= high for cell in few)
    return [few, *flag] if usual else []


def _day(cell: Any) -> float:
    """Days since 1970, if the cell is plainly a date without a zone."""
    is_plain = isinstance(cell, pd.Timestamp) or re.fullmatch(r"\d{4}-\d\d-\d\d", str(cell))
    with suppress(ValueError):
        if is_plain and (date := pd.Timestamp(cell)).tz is None:
            return (date.to_numpy() - np.datetime64(0, "s")) / np.timedelta64(1, "D")
    return np.nan
