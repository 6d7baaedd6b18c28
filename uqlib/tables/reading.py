"""Finding the table in a CSV or Excel file, as people save them."""

import csv
import gc
import io
import os
import re
import warnings
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import chain, filterfalse, islice
from operator import itemgetter
from pathlib import Path
from typing import Any, Literal

import charset_normalizer
import numpy as np
import pandas as pd

from . import cells
from .conversion import END, as_text, read_columns

#: The largest text file and the largest workbook that are read.
MOST_BYTES, MOST_WORKBOOK_BYTES = 2 * 10**9, 10**8
#: The encodings that are told apart. The first five need no warning.
_PAGES = ["ascii", "utf_8", "utf_16", "utf_32", "cp1252", "utf_16_le", "utf_16_be", "cp1251"]
_PAGES += ["cp932", "cp949", "gb18030", "big5", "cp1253", "cp1255", "cp1256"]
_TOTAL = r"(?i)(grand |sub)?(totals?|sum|summe|gesamt|totaal|totale|suma|average|mean)\b"


def _encoding(raw: bytes) -> str:
    """The first ordinary encoding that fits, since a few accents tell too little; else the best."""
    if len(raw) > 10**6 and b"\0" not in raw[:999]:  # of a large file, only these lines tell
        raw = raw[: raw.rfind(b"\n", 0, 999) + 1] + b"".join(
            islice(filterfalse(bytes.isascii, io.BytesIO(raw)), 9999)
        )
    found = charset_normalizer.from_bytes(raw, threshold=1.0, cp_isolation=_PAGES)
    fits = {n: own.chaos for own in found for n in own.could_be_from_charset}
    usual = [n for n in _PAGES[:5] if fits.get(n, 1) < (0.35 if n == "cp1252" else 1)]
    if not (page := next(chain(usual, fits), None)):
        raise ValueError("This is neither an Excel file nor text. Save it as CSV or .xlsx.")
    if not usual and not page.startswith("utf"):
        warnings.warn(f"Read as {page}. If text looks wrong, pass encoding=.", stacklevel=3)
    return page


def _split(lines: Iterator[str]) -> tuple[Iterator[list[str]], str]:
    """The rows of cells, by the separator that gives the most rows of one length."""
    head, separators = [own.lstrip("\ufeff") for own in islice(lines, 500)], "\t;|,"
    if END in "".join(head):
        raise ValueError(
            "This file holds NUL characters. Save it as CSV or .xlsx, or pass encoding=."
        )
    if head and (stated := re.fullmatch(r'"?sep=(.)"?\s*', head[0])):
        head[0], separators = "\n", stated[1]
    head = ["\n" if line.startswith("```") else line for line in head]
    sample = [line for line in head if line.strip() and not line.startswith("#")]

    def regularity(separator: str) -> int:
        rows = list(csv.reader(sample, delimiter=separator, skipinitialspace=True))
        lone = (re.fullmatch(r"\s*-?[\d.]+(,\d+)?\s*", line) for line in sample[1:])
        if separator == "," and rows and len(rows[0]) == 1 and all(lone):
            return 0  # one column, with decimal commas
        return max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)

    scores = {separator: regularity(separator) for separator in separators}
    # Decimal commas make a comma look regular in any file, so it must win clearly.
    separator = next(s for s, score in scores.items() if score >= 0.6 * max(scores.values()))
    # A quotation mark that is never closed swallows the last line, which is ours.
    rows = csv.reader(chain(head, lines, ["\x1a"]), delimiter=separator, skipinitialspace=True)
    return rows, separator


def _sheet(raw: bytes, sheet: str | int | None) -> list[list[Any]]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(raw))
        sheets = {n: book.get_sheet_by_name(n).to_python(False) for n in book.sheet_names}
    except CalamineError as error:
        raise ValueError(f"This workbook cannot be read ({error}). Save it again.") from None
    filled = [name for name, rows in sheets.items() if rows]
    if sheet is None and len(filled) <= 1:
        return sheets[filled[0]] if filled else []
    name = list(sheets)[sheet] if isinstance(sheet, int) and sheet in range(len(sheets)) else sheet
    if not isinstance(name, str) or name not in sheets:
        raise ValueError(f"The workbook has the sheets {filled}. Choose one with sheet=.")
    return sheets[name]


def _find_header(grid: pd.DataFrame) -> int:
    """The first row that is about as full as the table; those above it are titles."""
    filled = grid.head(200).notna()
    counts, width = filled.sum(axis=1), (filled.mean() > 0.3).sum()
    comment = grid.head(200).iloc[:, 0].astype(str).str.startswith("# ")
    full = counts[(counts >= max(min(2, width), 0.6 * width)) & ~comment]
    top = int((full if len(full) else counts).index[0])
    row, below = grid.loc[top], grid.loc[top + 1 :].head(50)
    is_value = row.map(cells.is_value).astype(bool)
    valued = (
        below.map(cells.is_value).astype(float).mask(below.isna() | below.map(cells.is_missing))
    )
    numeric = (valued.iloc[1:] if len(below) > 2 else valued).mean() > 0.8
    if numeric.any():
        second = [c for c in below.iloc[0][numeric].dropna() if not cells.is_missing(c)]
        if is_value[numeric].all() and row[numeric].notna().any():
            problem = "its first row holds values, not names. Pass header=None if it has no names"
        elif second and not any(map(cells.is_value, second)):
            problem = f"rows {top + 1} and {below.index[0] + 1} both look like names"
            problem += ". Remove any row of units"
        else:
            return top
        raise ValueError(
            f"The header is unclear: {problem}, or pass header=n, counting rows from 0."
        )
    return top


def _gather(rows: Iterator[list[str]], start: int, header: list[str]) -> Any:
    """Each column's text and each row's number, up to the last rows, which are kept whole."""
    width = len(header)
    texts, numbers, kept = [[] for _ in header], [], []  # type: Any, Any, Any
    collecting = gc.isenabled()
    gc.disable()  # rows hold no cycles, and looking for some would take most of the time
    try:
        while batch := list(islice(rows, 1 + 20_000 // width)):
            places: Any = range(start, start := start + len(batch))
            if header in batch or not all(map(any, batch)):  # joined files have the header again
                places = [n for n, row in zip(places, batch) if row != header and any(row)]
                batch = [row for row in batch if row != header and any(row)]
            if len(kept := [*kept, *zip(places, batch)]) > 100:
                done, kept = kept[:-50], kept[-50:]
                numbers.append(np.fromiter(map(itemgetter(0), done), np.int32))
                for column, own in zip(texts, _joined(done, header)):
                    column.append(own)
    finally:
        if collecting:
            gc.enable()
    return texts, numbers, kept


def _joined(rows: list[tuple[int, list[str]]], header: list[str]) -> list[str]:
    body, width = list(map(itemgetter(1), rows)), len(header)
    if set(map(len, body)) != {width}:
        named = max((place for place, own in enumerate(header) if own.strip()), default=-1)
        for number, row in rows:
            if len(row) <= named or "".join(row[width:]).strip():
                raise ValueError(
                    f"Row {number + 1} has {len(row)} cells, and the header has {width}. Look "
                    "there for a stray or missing separator or quotation mark."
                )
        body = [(row + [""] * width)[:width] for row in body]
    texts = list(map(END.join, zip(*body)))
    if any(text.count(END) >= len(body) for text in texts):
        number = next(number for number, row in rows if END in "".join(row))
        raise ValueError(f"Row {number + 1} holds a NUL character. Remove it, or pass encoding=.")
    return texts


def _trim(last: list[tuple[int, list[str]]], width: int) -> None:
    """Drop what follows the table: blanks, and notes."""
    while last:
        number, (note, *others) = last[-1]
        if last[-1][1][-1].endswith("\n\x1a"):
            raise ValueError(f"A quotation mark in row {number + 1} is never closed. Close it.")
        is_note = len(last) > 2 and width > 2 and re.search(r"[^\W\d]:? \w", note)
        if "".join(others).strip() or not (is_note or not note.strip("\x1a` \t\xa0")):
            return
        if is_note:
            warnings.warn(f"Row {number + 1}, {note!r}, was left out as a note.", stacklevel=3)
        last.pop()


def _adds_up(table: pd.DataFrame, labelled: bool) -> bool:
    """Whether the last row's numbers are the sums, or under a label the means, of the others."""
    numbers = table.select_dtypes("number").dropna(axis=1, subset=table.index[-1:])
    above, last = numbers.iloc[:-1], numbers.iloc[-1]
    sums, means = (np.isclose(own, last, 1e-3) & (own != 0) for own in (above.sum(), above.mean()))
    if labelled:
        return bool(sums.any() or means.any())
    exact = sums.any() and np.allclose(above.sum(), last, rtol=1e-4)
    return bool(exact and len(table) >= 5 and table.iloc[-1].isna().any())


def read_table(
    path: str | os.PathLike,
    *,
    sheet: str | int | None = None,
    header: int | Literal["auto"] | None = "auto",
    decimal: Literal[".", ","] | None = None,
    dayfirst: bool | None = None,
    encoding: str | None = None,
    text: str | Collection[str] = (),
) -> pd.DataFrame:
    """A DataFrame from a CSV, TSV or Excel file, with numbers, dates and booleans converted.

    It finds the separator, the encoding and the header, and skips titles and empty rows. A last
    row of totals, or a note under the table, is left out with a warning. Where the file can be
    read in two ways, the error names the argument that settles it.

    Parameters
    ----------
    path
        A text file of up to 2 GB, or a workbook of up to 100 MB.
    sheet
        The name or number of a sheet, if several have content.
    header
        The row of column names, counting every row from 0; ``None`` if there is none.
    decimal
        The decimal mark, if the numbers do not show it, as with 1.234 alone.
    dayfirst
        Whether 01/02/2024 is in February, if no date shows it.
    encoding
        Such as ``"cp1250"``. A few accented letters cannot tell one code page from another,
        and are read as Western European.
    text
        The names of columns to keep as they are written, such as codes like ``1E5`` or ``NA``.
    """
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ',', not {decimal!r}.")
    with open(path := Path(path).expanduser(), "rb") as file:
        is_book = file.peek(4).startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0"))
        if path.stat().st_size > (limit := MOST_WORKBOOK_BYTES if is_book else MOST_BYTES):
            raise ValueError(f"{path} is over the limit of {limit:,} bytes. Read it in parts.")
        raw = file.read()
    if is_book:
        sheet_rows, separator = _sheet(raw, sheet), None
        rows: Any = ([*map(as_text, row)] for row in sheet_rows)
    else:
        rows, separator = _split(io.TextIOWrapper(io.BytesIO(raw), encoding or _encoding(raw)))
    del raw
    try:
        head = list(islice(rows, 250 + (header if isinstance(header, int) else 0)))
        width = max(map(len, head), default=0)
        shown = sheet_rows[: len(head)] if is_book else head
        padded = [[*map(cells.tidy, row), *[None] * (width - len(row))] for row in shown]
        grid = pd.DataFrame(padded, dtype=object)
        grid = grid.mask(grid == "\x1a").dropna(how="all").dropna(axis=1, how="all")
        if grid.empty:
            raise ValueError(f"{path} is empty.")
        top = _find_header(grid) if header == "auto" else header
        if top is not None and top not in grid.index:
            raise ValueError(f"header={top!r} is not a row with content. Rows are counted from 0.")
        titles, start = ([""] * width, 0) if top is None else (head[top], top + 1)
        texts, numbers, last = _gather(chain(head[start:], rows), start, titles)
    except csv.Error as error:
        raise ValueError(f"A quotation mark in {path} is never closed ({error}).") from None
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not {error.encoding} text. Pass another encoding=.") from None
    _trim(last, grid.shape[1])
    if not last:
        raise ValueError(f"{path} has a header and no rows.")
    given = [None if top is None else grid.loc[top].get(place) for place in range(len(titles))]
    names = [p if top is None else cells.name(own, p) for p, own in enumerate(given)]
    if twice := sorted(name for name, count in Counter(names).items() if count > 1):
        raise ValueError(f"The header has {twice} more than once. Rename those columns.")
    if unknown := set(text := [text] if isinstance(text, str) else text) - set(names):
        raise ValueError(f"text= names {sorted(unknown)}, but the columns are {names}.")

    def convert(ending: list[tuple[int, list[str]]]) -> pd.DataFrame:
        whole = {
            name: [*column, own]
            for name, title, column, own in zip(names, given, texts, _joined(ending, titles))
            if pd.notna(title) or any(chunk.strip(END + " \t") for chunk in [*column, own])
        }
        places = np.concatenate([*numbers, [number for number, _ in ending]])
        return read_columns(whole, places, separator, decimal, dayfirst, text)  # type: ignore[arg-type]

    number, row = last[-1]
    label = next((own for own in row if re.match(_TOTAL, own) and len(last) > 1), None)
    label = None if any(label in own for _, own in last[:-1]) else label
    table = convert([*last[:-1], (number, ["" if own == label else own for own in row])])
    bare = label and re.fullmatch(_TOTAL + r"\W*", label) and table.iloc[-1].isna().sum() > 1
    if bare or _adds_up(table, bool(label)):
        warnings.warn(
            f"Row {number + 1} looks like a row of totals, and was left out.", stacklevel=2
        )
        return convert(last[:-1])
    return convert(last) if label else table
