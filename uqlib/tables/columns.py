"""What kind of thing a column holds, and the numbers that stand for it."""

import datetime as dt
import numbers
import re
import warnings
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from ..distributions.base import Array
from .cells import MISSING

#: The most frequent categories get an input each. Rarer and unseen ones share all zeros.
MOST_CATEGORIES = 200

_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|index)$|^id[\W_]|^unnamed: 0$)|[a-z]I[Dd]$")
_DRESSED_NUMBER = r"[-+−(]?[$€£]?\s?[-+]?\d[\d.,'\s]*([%€$£)]|\s[^\W\d]{1,4})?"
_DATE = r"\d{1,4}[-/.]\d{1,2}[-/.]\d{2,4}([ T].*)?"
_ISO_DATE = r"\d{4}[-/]\d{1,2}[-/]\d{1,2}([ T].*)?"

Column = dict[str, Any]


def _label(value: Any) -> str:
    """A category's name, which is the same whether a file was read as 1, 1.0 or "1"."""
    if isinstance(value, (float, np.floating)) and float(value).is_integer():
        return str(int(value))
    text = str(value).strip()
    return text.title() if text.lower() in ("true", "false") else text


def _labels(values: pd.Series) -> pd.Series:
    labels = values.astype(object).map(_label, na_action="ignore").astype(object)
    return labels.mask(labels == "")


def _unblanked(values: pd.Series) -> pd.Series:
    values = values.astype(object)
    return values.mask(values.astype(str).str.strip().str.lower().isin(MISSING))


def _refuse(name: Any, values: pd.Series, bad: Any, what: str, cure: str) -> None:
    if np.any(bad):
        row = int(np.argmax(bad))
        raise ValueError(
            f"Column {name!r} has {int(np.sum(bad))} value(s) that are {what}; the first is "
            f"{str(values.iloc[row])!r}, in row {row}. {cure}"
        )


def as_numbers(name: Any, values: pd.Series) -> Array:
    """A column as floats, with NaN for empty cells. Numbers stored as text are read."""
    if types.is_timedelta64_dtype(values):
        values = values.dt.total_seconds()
    if not types.is_numeric_dtype(values):
        text = _unblanked(values)
        values = pd.to_numeric(text.replace({"True": 1, "False": 0}), errors="coerce")
        cure = (
            "Correct or empty those cells. uqlib.read_table reads decimal commas, and "
            ".astype('category') marks a column as labels."
        )
        _refuse(name, text, values.isna() & text.notna(), "not plain numbers", cure)
    if types.is_complex_dtype(values):
        raise ValueError(f"Complex data not supported: split column {name!r} into two real ones.")
    return values.to_numpy(float, na_value=np.nan)


def _as_dates(name: Any, values: pd.Series) -> pd.Series:
    if not types.is_datetime64_any_dtype(values):
        text = _unblanked(values).map(str, na_action="ignore").astype("string").str.strip()
        iso = text.where(text.str.fullmatch(_ISO_DATE).fillna(False))
        values = pd.to_datetime(iso, format="ISO8601", errors="coerce", utc=True)
        if not iso.str.contains(r"(?:Z|:\d\d\s?[+-]\d\d:?\d\d)$").any():
            values = values.dt.tz_localize(None)
        cure = "Convert it with pandas.to_datetime, or read the file with uqlib.read_table."
        _refuse(name, text, values.isna() & text.notna(), "not year-month-day dates", cure)
    return values


def _kind(name: Any, values: pd.Series) -> str:
    if types.is_datetime64_any_dtype(values):
        return "date"
    if types.is_numeric_dtype(values) or types.is_timedelta64_dtype(values):
        known = values.dropna()
    else:
        for value in values if values.dtype == object else ():
            if isinstance(value, (dict, list, set, np.ndarray)):
                raise TypeError(
                    f"Column {name!r} holds a {type(value).__name__}, but each argument must be "
                    "a string or a number. Spread it over columns of its own."
                )
        known = _unblanked(values).dropna()
        if known.map(lambda v: isinstance(v, (numbers.Real, np.bool_))).all():
            if isinstance(values.dtype, pd.CategoricalDtype):
                return "category"
        else:
            text = known.astype(str).str.strip()
            unique = text.nunique() > max(20, len(text) / 2)
            codes = text.str.fullmatch(r"0\d+").any() or _ID_NAME.search(str(name))
            if isinstance(values.dtype, pd.CategoricalDtype) or codes:
                return "unused" if unique else "category"
            if isinstance(known.iloc[0], dt.date) or text.str.fullmatch(_DATE).mean() > 0.5:
                return "date"
            numeric = pd.to_numeric(text, errors="coerce").notna()
            numeric |= text.str.fullmatch(_DRESSED_NUMBER)
            # A few labels such as 1, 2, 3 and "4+" are categories, not mistyped numbers.
            if not numeric.all() and (numeric.mean() <= 0.5 or text.nunique() <= 10):
                return "unused" if unique else "category"
            return "number"
    is_id = _ID_NAME.fullmatch(str(name)) or (
        _ID_NAME.search(str(name)) and not str(name).lower().endswith("index")
    )
    return "unused" if is_id and known.nunique() > max(20, 0.9 * len(known)) else "number"


def learn(name: Any, values: pd.Series) -> tuple[Column, Array | None]:
    """How to encode a training column, as JSON; and its inputs, unless it is left out."""
    column: Column = {"name": name, "kind": _kind(name, values)}
    if column["kind"] == "unused":
        message = f"Column {name!r} looks like an identifier or free text, and was left out."
        warnings.warn(message, stacklevel=2)
        return column, None
    if column["kind"] == "category":
        read = _labels(values)
        counts = read.value_counts().sort_index().sort_values(ascending=False, kind="stable")
        column.update(
            categories=sorted(counts.index[:MOST_CATEGORIES]), gaps=bool(read.isna().any())
        )
        return column, _inputs(column, read)
    if column["kind"] == "date":
        values = _as_dates(name, values)
        column["zone"] = str(values.dt.tz or "UTC")
        days = (values.max() - values.min()) / pd.Timedelta(days=1)
        # A cycle that the data do not span would only be extrapolated.
        column["cycles"] = [period for period in (1, 7, 365.2425) if days >= period]
    read = _measures(column, values)
    gaps = np.isnan(read[:, 0])
    known = np.zeros_like(read) if gaps.all() else read[~gaps]
    column.update(fill=np.median(known, 0).tolist(), gaps=bool(gaps.any()))
    return column, _inputs(column, read)


def describe(name: Any, values: pd.Series) -> Column:
    """How to encode a training column, as JSON."""
    return learn(name, values)[0]


def _measures(column: Column, values: pd.Series) -> Array:
    name = column["name"]
    if column["kind"] == "number":
        result = as_numbers(name, values)
        _refuse(name, values, np.isinf(result), "infinite", "Use NaN for a missing value.")
        return result[:, None]
    dates = _as_dates(name, values)
    if dates.dt.tz is not None:  # cycles follow the training rows' clocks
        dates = dates.dt.tz_convert(column["zone"])
    days = (dates.dt.tz_localize(None) - pd.Timestamp(0)) / pd.Timedelta(days=1)
    time = days.to_numpy(float, na_value=np.nan)[:, None]
    angles = 2 * np.pi * (time % column["cycles"]) / column["cycles"]
    return np.hstack([time, np.sin(angles).round(9), np.cos(angles).round(9)])


def encode(column: Column, values: pd.Series) -> Array:
    """A column's inputs, (rows, k). Empty cells get the median, and a flag if training had any."""
    read = _labels(values) if column["kind"] == "category" else _measures(column, values)
    return _inputs(column, read)


def _inputs(column: Column, read: Any) -> Array:
    if column["kind"] == "category":
        codes = pd.Index(column["categories"], dtype=object).get_indexer(read)
        inputs, gaps = codes[:, None] == np.arange(len(column["categories"])), read.isna()
    else:
        gaps = np.isnan(read[:, 0])
        inputs = np.where(np.isnan(read), column["fill"], read) if gaps.any() else read
    if gaps.any() and not column["gaps"]:
        warnings.warn(
            f"Column {column['name']!r} has empty cells here and had none in training, so the "
            "intervals of those rows do not allow for the missing value.",
            stacklevel=2,
        )
    return np.column_stack([inputs, gaps]) if column["gaps"] else inputs
