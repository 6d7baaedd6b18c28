"""A column's values as numbers, times or labels, whatever dtype or spelling they arrive in."""

import re
import unicodedata
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from uqlib.distributions.base import Array

from . import cells

_FLAGS = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}


def label(value: Any) -> str:
    """A value as text, which is the same whether a file was read as 1, 1.0 or "1"."""
    if isinstance(value, (float, np.floating)) and float(value).is_integer():
        return str(int(value))
    if isinstance(value, pd.Period):
        value = value.start_time
    text = value.decode() if isinstance(value, bytes) else str(value)
    text = unicodedata.normalize("NFC", text.strip())
    return text.title() if text.lower() in ("true", "false") else text


def loosely(text: str) -> Any:
    """What the spellings of one label share: 01 and 1, yes and True, Ayr and AYR."""
    text = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    if cells.kind(text) in ("number", "code"):
        with suppress(ValueError):
            return int(text) if text.isdigit() else round(float(text), 6)
    return _FLAGS.get(text, text.removesuffix(" 00:00:00"))


def distinct(values: pd.Series) -> tuple[Array, list[str]]:
    """Each row's place among the distinct labels. The last label, "", is that of an empty cell."""
    own = (
        values.array if isinstance(values.dtype, pd.CategoricalDtype) else np.asarray(values.array)
    )
    try:
        places, found = pd.factorize(values.array if values.dtype.kind in "mM" else own)
    except TypeError:
        raise TypeError(
            f"Column {values.name!r} holds a list, a dict or the like, but each argument must be "
            "a string or a number. Spread it over columns of its own."
        ) from None
    return places, [*map(label, found), ""]


def refuse(name: Any, values: pd.Series, bad: Any, what: str, cure: str) -> None:
    if bad.any():
        row = int(np.argmax(bad))
        raise ValueError(
            f"Column {name!r} has {int(np.sum(bad))} value(s) that are {what}; the first is "
            f"{str(values.iloc[row])!r}, in row {row}. {cure}"
        )


def _read(name: Any, values: pd.Series, reader: Any, what: str, cure: str) -> pd.Series:
    """``reader`` of each distinct label. It gives a missing value for one that it cannot read."""
    places, labels = distinct(values)
    missing = np.array([cells.is_missing(own) for own in labels])
    read = reader(pd.Series(labels, dtype=object).mask(missing, ""))
    refuse(name, values, (read.isna().to_numpy() & ~missing)[places], what, cure)
    return read.iloc[places]


def _number(text: str) -> float:
    with suppress(ValueError):
        return np.nan if "_" in text else float(text)
    return _FLAGS.get(text.lower(), np.nan)


def as_numbers(name: Any, values: pd.Series) -> Array:
    """A column as floats, with NaN for empty cells. Numbers stored as text are read."""
    kind = values.dtype.kind
    if kind == "c":
        raise ValueError(f"Complex data not supported: split column {name!r} into two real ones.")
    if kind in "biuf" and isinstance(values.dtype, np.dtype):
        return np.asarray(values.array, float)
    if kind == "m":
        values = values.dt.total_seconds()
    elif kind not in "biuf":
        cure = (
            "Correct or empty those cells. uqlib.read_table reads decimal commas, and "
            ".astype('category') marks a column as labels."
        )
        values = _read(name, values, lambda own: own.map(_number), "not plain numbers", cure)
    return values.to_numpy(float, na_value=np.nan)


def _seconds(text: str) -> float:
    if cells.kind(text) == "duration":
        return pd.Timedelta(text.replace(",", "")).total_seconds()
    if cells.kind(text) != "time":
        return np.nan
    hours, minutes, seconds = [*map(float, re.findall(r"[\d.]+", text)), 0.0][:3]
    hours = hours % 12 + 12 * ("p" in text.lower()) if text[-1] in "mM" else hours
    return 3600 * hours + 60 * minutes + seconds


def as_seconds(name: Any, values: pd.Series) -> Array:
    """Durations, or times of day since midnight."""
    if values.dtype.kind != "m":
        cure = "A plain number does not say its unit: use pandas.to_timedelta, or 18:30:00."
        what = "not times or durations, as in training"
        values = _read(name, values, lambda own: own.map(_seconds), what, cure)
    return as_numbers(name, values)


def _dates(text: pd.Series) -> pd.Series:
    periods = text[text.map(cells.kind) == "period"]
    text = text.replace({own: label(pd.Period(own.partition("/")[0])) for own in periods})
    iso = text.where(text.str.fullmatch(r"\d{4}[-/.]\d\d?[-/.]\d\d?([ T].*)?"))
    zoned = iso.dropna().str.contains(cells.ZONE)
    iso = iso.where(zoned == zoned.any())
    return pd.to_datetime(iso, format="ISO8601", errors="coerce", utc=bool(zoned.any()))


def as_dates(name: Any, values: pd.Series) -> pd.Series:
    """Dates, from any way to hold one that cannot be read in two ways. A period is its start."""
    if values.dtype.kind == "M":
        return values if isinstance(values.dtype, np.dtype) else pd.Series(pd.DatetimeIndex(values))
    cure = "Convert it with pandas.to_datetime, or read the file with uqlib.read_table."
    return _read(name, values, _dates, "not year-month-day dates, all with a zone or none", cure)
