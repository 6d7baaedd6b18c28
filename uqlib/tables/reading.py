"""Finding the table in a CSV or Excel file, as people save them."""

import csv
import io
import os
import re
import warnings
from collections import Counter
from pathlib import Path
from typing import Any, Literal

import charset_normalizer
import numpy as np
import pandas as pd

from . import cells

_TOTAL = re.compile(
    r"(grand |sub)?(totals?|sum|summe|gesamt|totaal|totale|suma|average|mean)\b.{0,12}", re.I
)


def _decode(raw: bytes, encoding: str | None) -> str:
    if encoding is None and raw[:2] in (b"\xff\xfe", b"\xfe\xff"):
        encoding = "utf-32" if raw[2:4] == b"\0\0" else "utf-16"
    if encoding is not None:
        return raw.decode(encoding).lstrip("\ufeff")
    if b"\0" not in raw:
        try:
            return raw.decode("utf-8-sig")
        except UnicodeDecodeError:
            pass
        # A few accents among ASCII are too little to detect from, and are most often Western.
        if not re.search(rb"[\x80-\xff]{3}|[\x81\x8d\x8f\x90\x9d]", raw):
            return raw.decode("cp1252")
    guess = charset_normalizer.from_bytes(raw).best()
    if guess is None:
        raise ValueError("This is neither an Excel file nor text. Save it as CSV or .xlsx.")
    if not guess.encoding.startswith("utf"):
        warnings.warn(
            f"Read as {guess.encoding}. If text looks wrong, pass encoding=.", stacklevel=4
        )
    return str(guess)


def _split(text: str) -> tuple[list[list[Any]], str]:
    """The rows of cells, by the separator that gives the most rows of one length."""
    lines, separators = list(io.StringIO(text.rstrip("\x1a"), newline=None)), "\t;|,"
    if lines and (stated := re.fullmatch(r'"?sep=(.)"?\s*', lines[0])):
        lines[0], separators = "\n", stated[1]
    lines = ["\n" if line.startswith("```") else line for line in lines]
    sample = [line for line in lines[:500] if line.strip() and not line.startswith("#")]

    def regularity(separator: str) -> int:
        rows = list(csv.reader(sample, delimiter=separator, skipinitialspace=True))
        lone = (re.fullmatch(r"\s*-?[\d.]+(,\d+)?\s*", line) for line in sample[1:])
        if separator == "," and rows and len(rows[0]) == 1 and all(lone):
            return 0  # one column, with decimal commas
        return max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)

    scores = {separator: regularity(separator) for separator in separators}
    # Decimal commas make a comma look regular in any file, so it must win clearly.
    separator = next(s for s, score in scores.items() if score >= 0.6 * max(scores.values()))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows = list(reader)
    if rows and rows[-1] and text.count('"') % 2 and "\n" in rows[-1][-1]:
        raise ValueError(
            f"A quotation mark in row {len(rows)} is never closed. Close or remove it."
        )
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


def _without_footer(body: pd.DataFrame) -> pd.DataFrame:
    """The rows, less any notes at the end."""
    while len(body) > 2 and body.shape[1] > 2 and body.iloc[-1].notna().sum() == 1:
        note = body.iloc[-1, 0]
        if not isinstance(note, str) or cells.is_value(note) or not re.search(r"\w:? \w", note):
            break
        warnings.warn(f"Row {body.index[-1] + 1}, {note!r}, was left out as a note.", stacklevel=3)
        body = body.iloc[:-1]
    return body


def _is_total(body: pd.DataFrame, convert: Any) -> bool:
    """Whether the last row sums or averages the others: by its label, or by its numbers."""
    last = body.iloc[-1].dropna()
    labels = [name for name, cell in last.items() if _TOTAL.fullmatch(str(cell))]
    if labels:
        return not (body[labels[0]].iloc[:-1] == last[labels[0]]).any()
    if len(body) < 5 or len(last) == body.shape[1]:
        return False
    numbers = convert(body).select_dtypes("number").dropna(axis=1, subset=body.index[-1:])
    sums = numbers.iloc[:-1].sum()
    return bool(sums.any()) and np.allclose(sums, numbers.iloc[-1], rtol=1e-4)


def read_table(
    path: str | os.PathLike,
    *,
    sheet: str | int | None = None,
    header: int | Literal["auto"] | None = "auto",
    decimal: Literal[".", ","] | None = None,
    dayfirst: bool | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """A DataFrame from a CSV, TSV or Excel file, with numbers, dates and booleans converted.

    It finds the separator, the encoding and the header, and skips titles and empty rows. A last
    row of totals, or a note under the table, is left out with a warning. Where the file can be
    read in two ways, the error names the argument that settles it.

    Parameters
    ----------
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
    """
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ',', not {decimal!r}.")
    raw = Path(path).expanduser().read_bytes()
    if raw.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        rows, separator = _sheet(raw, sheet), None
    else:
        rows, separator = _split(_decode(raw, encoding))
    width = max(map(len, rows), default=0)
    padded = [[*map(cells.tidy, row), *[None] * (width - len(row))] for row in rows]
    grid = pd.DataFrame(padded, dtype=object)
    grid = grid.dropna(how="all").dropna(axis=1, how="all")
    if grid.empty:
        raise ValueError(f"{path} is empty.")

    top = _find_header(grid) if header == "auto" else header
    if top is not None and top not in grid.index:
        raise ValueError(f"header={top!r} is not a row with content. Rows are counted from 0.")
    body = grid if top is None else grid.loc[top:].dropna(axis=1, how="all")
    if top is not None:
        names = [cells.name(cell, place) for place, cell in body.iloc[0].items()]
        if twice := sorted({name for name in names if names.count(name) > 1}):
            raise ValueError(f"The header has {twice} more than once. Rename those columns.")
        repeats = (body == body.iloc[0]).all(axis=1)  # the header again, where files were joined
        body = _without_footer(body[~repeats].loc[top + 1 :].set_axis(names, axis=1))
        for number in body.index if separator else ():
            extra = any(cell.strip() for cell in rows[number][len(rows[top]) :])
            if extra or len(rows[number]) <= grid.loc[top].last_valid_index():
                raise ValueError(
                    f"Row {number + 1} has {len(rows[number])} cells, and the header has "
                    f"{len(rows[top])}. Look there for a stray or missing {separator!r}."
                )
    if body.empty:
        raise ValueError(f"{path} has a header and no rows.")

    def convert(part: pd.DataFrame) -> pd.DataFrame:
        return cells.convert(part, decimal, dayfirst, separator)

    if _is_total(body, convert):
        message = f"Row {body.index[-1] + 1} looks like a row of totals, and was left out."
        warnings.warn(message, stacklevel=2)
        body = body.iloc[:-1]
    return convert(body).reset_index(drop=True)
