"""From cells of text to numbers, dates and booleans, without guessing between two readings."""

import re
import warnings
from typing import Any

import pandas as pd

#: The usual marks for a missing value, in lower case.
MISSING = frozenset(
    {"", "na", "n/a", "n.a.", "nan", "null", "<na>", "?", "-", "--", "–", "—", ".", "\\n"}
    | {"#n/a", "#value!", "#div/0!", "#num!", "#ref!"}
)
# These are missing among numbers and dates, but may be real labels among text.
_MISSING_VALUE = MISSING | {"none", "missing", "unknown", "nil", "n.d."}


def _number(mark: str, groups: str) -> str:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{groups} '’]\d{{2,3}})*[{groups} '’]\d{{3}})"
    return rf"[-+]?(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?|[-+]?inf"


_NUMBER = {".": _number(".", ","), ",": _number(",", ".")}
_FULL_WIDTH = {code + 0xFEE0: code for code in range(0x21, 0x7F)}
_TIME = r"(?:[ T,]+\d{1,2}:\d\d.*)?"
_SHORT_DATE = rf"(\d{{1,2}})[-/.](\d{{1,2}})[-/.](?:\d{{4}}|\d\d){_TIME}"
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_CLEAR_DATE = (
    rf"(?i)(?:\d{{4}}[-/.]\d{{1,2}}[-/.]\d{{1,2}}|\d{{1,2}}[- ]{_MONTH}[- ](?:\d{{4}}|\d\d)"
    rf"|{_MONTH}\.? \d{{1,2}},? \d{{4}}){_TIME}"
)


def tidy(cell: Any) -> Any:
    """A cell without padding, or None if it is empty."""
    if isinstance(cell, str):
        return cell.replace("\xa0", " ").replace("\u202f", " ").strip(" \t\r\n\ufeff\u200b") or None
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell


def name(cell: Any, place: Any) -> str:
    """A column's name, from its cell in the header."""
    return f"Unnamed: {place}" if pd.isna(cell) else " ".join(str(cell).split())


def is_missing(cell: Any) -> bool:
    """Whether a cell among numbers stands for no value."""
    return str(cell).lower() in _MISSING_VALUE


def is_value(cell: Any) -> bool:
    """Whether a cell looks like a number or a date, and so not like a name."""
    return not isinstance(cell, str) or bool(
        re.fullmatch(r"[^\w]*\d[\d\W]*([eET][\d\W]+Z?)?", cell)
    )


def _undressed(text: pd.Series) -> pd.Series:
    """Numbers without their currency sign or percent sign, and with a plain minus."""
    if text.str.fullmatch(r"[-+0-9.,eE]+").all():
        return text.str.replace(r"^(.*\d)-$", r"-\1", regex=True)
    text = text.str.translate(_FULL_WIDTH)
    if text.str.extract("([$€£¥])")[0].nunique() <= 1:
        text = text.str.replace(r"\s?[$€£¥]\s?", "", regex=True)
    if text.str.endswith("%").all():
        text = text.str.replace(r"\s?%$", "", regex=True)
    return text.str.replace("−", "-").str.replace(r"^\((.*)\)$|^(.*\d)-$", r"-\1\2", regex=True)


def _as_numbers(text: pd.Series, mark: str) -> pd.Series:
    plain = text.str.replace(f"[{',' if mark == '.' else '.'} '’]", "", regex=True)
    return pd.to_numeric(plain.str.replace(mark, ".").astype(object))


def _marks(text: pd.Series) -> set[str]:
    """The decimal marks under which every cell is a number."""
    if text.str.fullmatch(r"0\d+|\d{16,}").any():  # a code, which a number would damage
        return set()
    return {mark for mark, pattern in _NUMBER.items() if text.str.fullmatch(pattern).all()}


def _ambiguous(text: pd.Series, cure: str) -> ValueError:
    return ValueError(
        f"Column {text.name!r} can be read in two ways: row {text.index[0] + 1} has "
        f"{text.iloc[0]!r}. Pass {cure}."
    )


def _orders(text: pd.Series) -> set[bool]:
    """The values of ``dayfirst`` under which every cell has a month."""
    parts = text.str.extract(_SHORT_DATE).dropna().astype(int)
    return {first for first in (True, False) if (parts[int(first)] <= 12).all()}


def _as_dates(text: pd.Series, dayfirst: bool | None, shown: set[bool]) -> pd.Series:
    short = text.str.fullmatch(_SHORT_DATE)
    possible = _orders(text) & ({True, False} if dayfirst is None else {dayfirst})
    if not possible:
        raise ValueError(
            f"Column {text.name!r} has dates that do not fit one order of day and month. "
            "Correct them, or dayfirst= if you passed it."
        )
    if len(possible) == 2 and short.any():
        if len(shown) != 1:
            raise _ambiguous(text[short], "dayfirst=True or dayfirst=False")
        possible = shown
    zoned = bool(text.str.contains(r":\d\d(?:\.\d+)?\s?(?:Z|[-+]\d\d:?\d\d)$").any())
    dates = pd.concat(
        pd.to_datetime(
            part, format="mixed", dayfirst=is_short and max(possible), utc=zoned, errors="coerce"
        )
        for is_short, part in text.groupby(short.astype(bool))
    )
    if dates.isna().any():
        row = dates.index[dates.isna()][0]
        raise ValueError(
            f"Column {text.name!r} has no such date as {text[row]!r}, in row {row + 1}."
        )
    return dates


def convert(
    body: pd.DataFrame, decimal: str | None, dayfirst: bool | None, separator: str | None
) -> pd.DataFrame:
    """Each column in its own type. One that settles a convention settles it for the file."""
    stored, texts = {}, {}
    for key, column in body.items():
        column = column.dropna()
        column = column[~column.map(is_missing).astype(bool)]
        # A workbook's own numbers need no reading; its dates are written out unambiguously.
        is_number = column.map(lambda cell: type(cell) in (int, float)).astype(bool)
        stored[key], texts[key] = column[is_number], column[~is_number].map(str).astype(object)
    bare = {key: _undressed(text) for key, text in texts.items()}
    marks = {key: _marks(text) for key, text in bare.items()}
    dated = [k for k, t in texts.items() if t.str.fullmatch(f"{_CLEAR_DATE}|{_SHORT_DATE}").all()]
    shown_marks = {mark for own in marks.values() if len(own) == 1 for mark in own}
    shown_orders = {o for k in dated if len(own := _orders(texts[k])) == 1 for o in own}

    result = {}
    for key, text in texts.items():
        possible = marks[key] & {decimal} if decimal else marks[key]
        if marks[key] and not possible:
            raise ValueError(f"Column {key!r} has numbers that do not fit decimal={decimal!r}.")
        if len(possible) == 2 and (marked := bare[key].str.contains("[.,]")).any():
            if len(shown_marks) == 1:
                possible = shown_marks
            elif separator != "," or bare[key].str.contains(",").any():
                raise _ambiguous(text[marked], "decimal='.' or decimal=','")
        if possible:
            parts = [p for p in (stored[key], _as_numbers(bare[key], max(possible))) if len(p)]
            values = pd.to_numeric(pd.concat(parts)) if parts else pd.Series(dtype=float)
        elif key in dated and stored[key].empty:
            values = _as_dates(text, dayfirst, shown_orders)
        elif stored[key].empty and text.str.lower().isin(["true", "false"]).all():
            values = text.str.lower() == "true"
        else:
            column = body[key].dropna().map(str).astype(object)
            values = column[~column.str.lower().isin(MISSING)].infer_objects()
            odd = text[~bare[key].str.fullmatch("|".join(_NUMBER.values())).astype(bool)]
            if 0 < len(odd) < 0.2 * len(values):
                warnings.warn(
                    f"Column {key!r} was left as text: row {odd.index[0] + 1} has "
                    f"{odd.iloc[0]!r} among its numbers.",
                    stacklevel=4,
                )
        result[key] = values.reindex(body.index)
    return pd.DataFrame(result)
