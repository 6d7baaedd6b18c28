"""From columns of text to numbers, dates and booleans, without guessing between two readings.

A column is a few long strings of cells. It is judged by its cells' *shapes*, in which every digit
but a leading zero is 1: a million numbers have only a few dozen.
"""

import re
import warnings
from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import cached_property
from itertools import count
from typing import Any

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from .cells import MISSING, NUMBER, SHORT_DATE, ZONE, is_missing, kind, tidy

END, _STORED, _POINT = "\0", "\1", "\2"  # between cells; a workbook's own number, and its point
_PLAIN = {code + 0xFEE0: code for code in range(0x21, 0x7F)} | {ord("−"): "-"}
_SHAPE = bytes.maketrans(b"023456789\3", b"1111111110")
_DRESS = r"\s?[$€£¥]\s?|\s?%$|^\((?=.*\)$)|(?<=\d)[)-]$"
_CLOCK = r"(?:[01]?\d|2[0-3])\.[0-5]\d\.[0-5]\d"


def as_text(cell: Any) -> str:
    """A workbook's cell. Its numbers need no decimal mark, so they are set apart."""
    if type(cell := tidy(cell)) in (int, float):
        return _STORED + repr(cell).replace(".", _POINT)
    return "" if cell is None else str(cell)


def _bytes(chunk: str) -> bytes:
    raw = (END + chunk).encode()
    is_wide = b"\xef" in raw or "−" in chunk  # full-width digits start with that byte
    return (END + chunk.translate(_PLAIN)).encode() if is_wide else raw


class _Column:
    def __init__(self, name: Any, chunks: list[str], rows: Sequence[int]):
        self.name, self.chunks, self.rows, found = name, chunks, rows, set[bytes]()
        for raw in map(_bytes, chunks):
            for lead in (b"\0", b"-", b"$", b"(", b"/", b" "):
                raw = raw.replace(lead + b"0", lead + b"\3")
            found.update(raw[1:].translate(_SHAPE).split(b"\0") if len(found) < 5000 else [b"x"])
        self.gaps = {own for own in found if is_missing(tidy(own.decode()) or "")}
        self.shapes = {tidy(own.decode()) for own in found - self.gaps}
        self.kinds = set(map(kind, self.shapes))
        typed = [own for own in self.shapes if own[0] != _STORED]
        self.bare = [re.sub(_DRESS, "", own) for own in typed]
        self.marks = {m for m in NUMBER if all(re.fullmatch(NUMBER[m], own) for own in self.bare)}
        percent = sum(own.endswith("%") for own in typed)
        if self.marks and percent and len(typed) < len(self.shapes):
            raise self.error("holds both numbers and percentages typed as text", "%$", "Retype it")
        signs = set(re.findall("[$€£¥]", "".join(typed)))
        if "code" in self.kinds or len(signs) > 1 or 0 < percent < len(typed):
            self.marks = set()
        short = self.is_date and any(re.match(SHORT_DATE, own) for own in self.shapes)
        firsts = (
            re.findall(END + SHORT_DATE, END + END.join(self.distinct[1].dropna())) if short else []
        )
        pairs = np.array([*{own[:2] for own in firsts}], int).reshape(-1, 2)
        fits = (pairs > 0).all(1)[:, None] & (pairs <= 12) & (pairs[:, ::-1] <= 31)
        self.orders = {first for first in (True, False) if fits[:, int(first)].all()}

    @property
    def is_date(self) -> bool:
        return self.kinds == {"date"}

    def first(self, pattern: str) -> str:
        cells = (tidy(cell) or "" for chunk in self.chunks for cell in chunk.split(END))
        found = (pair for pair in zip(self.rows, cells) if re.search(pattern, pair[1]))
        return next((f"row {n + 1} has {cell!r}" for n, cell in found if not is_missing(cell)), "")

    def error(self, problem: str, pattern: str, cure: str) -> ValueError:
        return ValueError(f"Column {self.name!r} {problem}: {self.first(pattern)}. {cure}.")

    def numbers(self, mark: str) -> Any:
        unwanted = f"$%) '\t\r\n{_STORED}{'.,'.replace(mark, '')}".encode() + bytes(range(128, 256))
        plain = bytes.maketrans(f"({mark}{_POINT}".encode(), b"-.."), unwanted
        gaps, parts = {own.translate(*plain): b"nan" for own in self.gaps}, []
        for raw in map(_bytes, self.chunks):
            if any(own.endswith("-") for own in self.shapes):
                raw = re.sub(rb"\0([^\0]*\d)-\s*(?=\0|$)", rb"\0-\1", raw)
            cells: Any = raw[1:].translate(*plain).split(b"\0")
            parts.append(
                np.fromiter(map(float, map(gaps.get, cells, cells) if gaps else cells), "d")
            )
        whole = not gaps and not re.search(f"[{mark}{_POINT}eEi]", "".join(self.shapes))
        values = np.concatenate(parts)
        return values.astype(np.int64) if whole and np.abs(values).max() < 2**63 else values

    @cached_property
    def distinct(self) -> tuple[Any, pd.Series]:
        """Each row's place among the distinct cells, and those cells."""
        seen: dict[str, int] = defaultdict(count().__next__)
        parts = (map(seen.__getitem__, own.split(END)) for own in self.chunks)
        places = np.concatenate([np.fromiter(part, np.int32) for part in parts])
        cells = END.join(seen).replace(_STORED, "").replace(_POINT, ".").split(END)
        return places, pd.Series([tidy(cell) for cell in cells], dtype=object)

    def dates(self, cells: pd.Series, dayfirst: bool) -> pd.Series:
        text, now = END + END.join(cells), pd.Timestamp.now()
        text = re.sub(END + SHORT_DATE, END + (r"\3-\2-\1" if dayfirst else r"\3-\1-\2"), text)
        century = lambda year: "\00020" if int(year[1]) < now.year - 1950 else "\00019"  # noqa: E731
        text = re.sub(r"\0(?=(\d\d)-\d)", century, text)
        todo, parts = pd.Series(text[1:].split(END), cells.index, object), list[pd.Series]()
        zoned = {bool(re.search(ZONE, shape)) for shape in self.shapes}
        if len(zoned) > 1:
            raise self.error("has times with and without a zone", ZONE, "Give all one, or none")
        for form in ("ISO8601", None, "mixed"):  # the fast ways first
            if len(todo) and (form := form or guess_datetime_format(todo.iloc[0])):
                read = pd.to_datetime(todo, format=form, utc=any(zoned), errors="coerce")
                parts, todo = [*parts, read.dropna().dt.as_unit("us")], todo[read.isna()]
        if len(todo):
            raise self.error("has no such date", re.escape(cells[todo.index[0]]), "Correct it")
        dates = pd.concat(parts)
        if not re.search(r"\d{4}", min(self.shapes, key=len)) and dates.dt.year.max() > now.year:
            late = self.first(re.escape(cells[dates.idxmax()]))
            problem = f"Column {self.name!r} has years of two digits: {late}, which was read as"
            warnings.warn(f"{problem} {dates.max().year}. Write them with four.", stacklevel=5)
        return dates

    def labels(self, cells: pd.Series) -> pd.Series:
        """Text, less the marks for a missing value that do not look like its other labels."""
        marks = cells.str.lower().isin(MISSING)
        real = ["Na", "Nan"] + ["-"] * bool((cells == "+").any())
        if b"NA" in self.gaps and (
            b"" in self.gaps or cells[~marks].str.fullmatch("[A-Z]{2}").all()
        ):
            real.append("NA")
        head = [tidy(own) or "" for own in self.chunks[0].split(END, 1000)[:1000]]
        numeric = [kind(re.sub(_DRESS, "", own)) == "number" or own[:1] == _STORED for own in head]
        odd = rf"^(?!{_STORED}|\W*(?:{'|'.join(NUMBER.values())})\W*$)"
        if np.mean(numeric) > 0.8 and (word := self.first(odd)):
            message = f"Column {self.name!r} was left as text: {word} among its numbers."
            warnings.warn(message, stacklevel=5)
        return cells[~marks | cells.isin(real)]


def read_columns(
    texts: dict[Any, list[str]],
    rows: Sequence[int],
    separator: str | None,
    decimal: str | None,
    dayfirst: bool | None,
    text: Collection[Any] = (),
) -> pd.DataFrame:
    """Each column in its own type. One that settles a convention settles it for the file."""
    columns = [_Column(name, [""] if name in text else own, rows) for name, own in texts.items()]
    marks = {mark for own in columns if len(own.marks) == 1 for mark in own.marks}
    orders = {order for own in columns if len(own.orders) == 1 for order in own.orders}

    def read(own: _Column) -> Any:
        own.chunks, as_is = texts[own.name], own.name in text
        if own.marks and not as_is and own.gaps - {b""} | own.shapes != {b"NA"}:
            possible, marked = own.marks & {decimal or ".", decimal or ","}, "".join(own.bare)
            if not possible:
                raise own.error(f"does not fit decimal={decimal!r}", "[.,]", "Correct either")
            if len(possible) == 2 and re.search("[.,]", marked):
                usual = {"."} if separator == "," and "," not in marked else set()
                if len(possible := marks | usual) != 1:
                    cure = "Pass decimal='.' or decimal=','"
                    raise own.error("can be read in two ways", "[.,]", cure)
            return own.numbers(max(possible))
        places, cells = own.distinct
        known, typed = cells.dropna(), own.kinds <= {"date", "flag"}
        filled = known[~known.map(is_missing).astype(bool)] if typed else known
        fitting = own.orders if dayfirst is None else own.orders & {dayfirst}
        if as_is:
            values = known
        elif own.is_date and not own.orders and filled.str.fullmatch(_CLOCK).all():
            values = filled.str.replace(".", ":")
        elif own.is_date:
            if not fitting:
                cure = "Correct them, or dayfirst= if you passed it"
                raise own.error("does not fit one order of day and month", SHORT_DATE, cure)
            short = len(fitting) == 2 and any(re.match(SHORT_DATE, s) for s in own.shapes)
            if short and len(fitting := orders) != 1:
                cure = "Pass dayfirst=True or dayfirst=False"
                raise own.error("can be read in two ways", f"^{SHORT_DATE}", cure)
            values = own.dates(filled, max(fitting))
        else:
            values = filled.str.lower() == "true" if own.kinds == {"flag"} else own.labels(known)
        return values.infer_objects().reindex(cells.index).array.take(places)

    return pd.DataFrame({own.name: read(own) for own in columns}, copy=False)
