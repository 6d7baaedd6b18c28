"""From columns of text to numbers, dates and booleans, without guessing between two readings."""

import re
import warnings
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.tseries.api import guess_datetime_format

from .cells import KINDS, MISSING, MISSING_VALUE, NUMBER, PADDING, SHORT_DATE, ZONE, tidy

TEXT = pd.ArrowDtype(pa.string())
#: A workbook's own numbers need no decimal mark, so characters 1 and 2 set them apart.
STORED = {"\1": "", "\2": "."}
_DAY, _MONTH = r"(0?[1-9]|[12]\d|3[01])[-/.]", r"(0?[1-9]|1[0-2])[-/.]"
_DRESS = {"−": "-", r"\s?[$€£¥]\s?|\s?%$": "", r"^\((.*)\)$|^(.*\d)-$": r"-\1\2"}


def as_text(cell: Any) -> str:
    if type(cell := tidy(cell)) in (int, float):
        return "\1" + repr(cell).replace(".", "\2")
    return "" if cell is None else str(cell)


def _has(cells: pa.Array, pattern: str) -> Any:
    return np.asarray(pc.match_substring_regex(cells, pattern, ignore_case=True))


def _all(cells: pa.Array, pattern: str) -> bool:
    return _has(cells, f"^({pattern})$").all()


def _swap(cells: pa.Array, swaps: dict[str, str]) -> pa.Array:
    for old, new in swaps.items() if _has(cells, "|".join(swaps)).any() else ():
        cells = pc.replace_substring_regex(cells, old, new) if _has(cells, old).any() else cells
    return cells


class _Column:
    """Rows have ``places`` among ``cells``; ``known`` are not missing; ``bare`` have no unit."""

    def __init__(self, texts: pd.Series):
        self.name, self.rows, cells = texts.name, texts.index, pa.array(texts)
        self.places = np.arange(len(texts), dtype=np.int32)
        if len(pc.unique(cells[:5000])) < 4500:  # else looking for repeats would only cost memory
            places, distinct = pd.factorize(texts)
            self.places, cells = places.astype(np.int32), pa.array(distinct)
        self.cells = _swap(cells, {"[\xa0\u202f]": " ", f"^[{PADDING}]+": "", f"[{PADDING}]+$": ""})
        self.filled = ~_has(self.cells, f"^({'|'.join(map(re.escape, MISSING_VALUE))})$")
        known = self.cells if self.filled.all() else pc.filter(self.cells, self.filled)
        if (wide := _has(known, "[０-９]")).any():
            known = pc.if_else(wide, pc.utf8_normalize(known, "NFKC"), known)
        self.known, self.bare = known, _swap(known, _DRESS)
        self.marks = {mark for mark in NUMBER if _all(self.bare, NUMBER[mark] + "|\1.*")}
        if self.marks and self.bare is not known:
            if (percent := _has(known, "%$")).any() and _has(known, "^\1").any():
                raise self.error("holds numbers, and percentages as text", "%$", "Retype it")
            if (
                percent.any() != percent.all()
                or sum(_has(known, f"[{s}]").any() for s in "$€£¥") > 1
            ):
                self.marks = set()
        if self.marks and _has(known, f"^({KINDS['code']})$").any():
            self.marks = set()
        self.is_date, self.orders = not self.marks and _all(known, KINDS["date"]), set()
        if self.is_date:
            short = pc.filter(known, _has(known, "^" + SHORT_DATE))
            ways = {True: _DAY + _MONTH, False: _MONTH + _DAY}
            self.orders = {first for first in ways if _all(short, ways[first] + ".*")}

    def first(self, which: Any) -> str:
        """Where the first known cell is, of those with a pattern or of a mask."""
        which = _has(self.known, which) if isinstance(which, str) else np.asarray(which)
        place = np.flatnonzero(self.filled)[which.argmax()]
        return f"row {self.rows[np.argmax(self.places == place)] + 1} has '{self.cells[place]}'"

    def error(self, problem: str, which: Any, cure: str) -> ValueError:
        return ValueError(f"Column {self.name!r} {problem}: {self.first(which)}. {cure}.")

    def numbers(self, mark: str) -> pd.Series:
        other = ".,".replace(mark, "")
        plain = _swap(self.bare, {f"[ '’{other}\1]": "", "\2": "."})
        plain = pc.replace_substring(plain, ",", ".") if mark == "," else plain
        values = np.asarray(plain.cast("float64"))
        is_whole = not _has(plain, "[.e]").any() and (np.abs(values) < 2**53).all()
        return pd.Series(values, np.flatnonzero(self.filled), "int64" if is_whole else float)

    def dates(self, dayfirst: bool) -> pd.Series:
        order, now = r"\3-\2-\1" if dayfirst else r"\3-\1-\2", pd.Timestamp.now().year
        recent = "|".join(f"{year:02}" for year in range(now - 1950))
        swaps = {"^" + SHORT_DATE: order, rf"^(({recent})-\d)": r"20\1", r"^(\d\d-\d)": r"19\1"}
        todo, parts = _swap(self.known, swaps).to_pandas(), list[pd.Series]()
        if (zoned := _has(self.known, ZONE)).any() != zoned.all():
            raise self.error("has times with and without a zone", ZONE, "Give all one, or none")
        for form in ("ISO8601", None, "mixed"):  # the fast ways first
            if len(todo) and (form := form or guess_datetime_format(todo.iloc[0])):
                read = pd.to_datetime(todo, format=form, utc=bool(zoned.any()), errors="coerce")
                parts, todo = [*parts, read.dropna().dt.as_unit("us")], todo[read.isna()]
        dates = pd.concat(parts).reindex(range(len(self.known)))
        if len(todo):
            raise self.error("has no such date", dates.isna(), "Correct it")
        if (late := (dates.dt.year > now) & ~_has(self.known, r"^[^:]*\d{4}")).any():
            problem = f"Column {self.name!r} has years of two digits: {self.first(late)}, which was"
            year = dates[late].iloc[0].year
            warnings.warn(f"{problem} read as {year}. Write them with four.", stacklevel=5)
        return dates.set_axis(np.flatnonzero(self.filled))

    def labels(self, as_is: bool) -> pd.Series:
        """Text, less the marks for a missing value that do not look like its other labels."""
        cells = _swap(self.cells, STORED).to_pandas()
        if as_is:
            return cells[cells != ""]
        words = ~_has(self.bare, f"^({'|'.join(NUMBER.values())}|\1.*)$")
        if words.any() and np.average(words, weights=np.bincount(self.places)[self.filled]) < 0.2:
            message = (
                f"Column {self.name!r} was left as text: {self.first(words)} among its numbers."
            )
            warnings.warn(message, stacklevel=5)
        marks, real = cells.str.lower().isin(MISSING), ["Na", "Nan"] + ["-"] * ("+" in cells.array)
        if (cells == "").any() or cells[~marks].str.fullmatch("[A-Z]{2}").all():
            real.append("NA")
        return cells[~marks | cells.isin(real)]


def read_columns(
    body: pd.DataFrame,
    separator: str | None,
    decimal: str | None,
    dayfirst: bool | None,
    text: Collection[Any] = (),
) -> pd.DataFrame:
    """Each column in its own type. One that settles a convention settles it for the file."""
    columns = [_Column(own) for _, own in body.items()]
    typed = [own for own in columns if own.name not in text]
    marks = {mark for own in typed if len(own.marks) == 1 for mark in own.marks}
    orders = {order for own in typed if len(own.orders) == 1 for order in own.orders}

    def read(own: _Column) -> pd.Series:
        if own.name in text or (not len(own.known) and {*own.cells.to_pylist()} - {""} == {"NA"}):
            return own.labels(as_is=True)
        if own.marks:
            if not (possible := own.marks & {decimal or ".", decimal or ","}):
                raise own.error(f"does not fit decimal={decimal!r}", "[.,]", "Correct either")
            if len(possible) == 2 and _has(own.bare, "[.,]").any():
                usual = {"."} if separator == "," and not _has(own.bare, ",").any() else set()
                if len(possible := marks | usual) != 1:
                    cure = "Pass decimal='.' or decimal=','"
                    raise own.error("can be read in two ways", "[.,]", cure)
            return own.numbers(max(possible))
        if not own.orders and _all(own.known, r"([01]?\d|2[0-3])\.[0-5]\d\.[0-5]\d"):  # a clock
            return own.labels(as_is=True)[own.filled.nonzero()[0]].str.replace(".", ":")
        if own.is_date:
            if not (fitting := own.orders if dayfirst is None else own.orders & {dayfirst}):
                cure = "Correct them, or dayfirst= if you passed it"
                raise own.error("does not fit one order of day and month", SHORT_DATE, cure)
            is_open = len(fitting) == 2 and _has(own.known, "^" + SHORT_DATE).any()
            if is_open and len(fitting := orders) != 1:
                cure = "Pass dayfirst=True or dayfirst=False"
                raise own.error("can be read in two ways", "^" + SHORT_DATE, cure)
            return own.dates(max(fitting))
        if _all(own.known, KINDS["flag"]):
            return pd.Series(_has(own.known, "true"), np.flatnonzero(own.filled))
        return own.labels(as_is=False)

    whole = {c.name: read(c).reindex(range(len(c.cells))).array.take(c.places) for c in columns}
    return pd.DataFrame(whole, copy=False)
