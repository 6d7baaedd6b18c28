"""Finding the table in a CSV or Excel file, as people save them."""

import csv
import io
import os
import re
import warnings
from collections import Counter
from collections.abc import Collection
from itertools import chain, islice
from pathlib import Path
from typing import Any, Literal

import charset_normalizer
import numpy as np
import pandas as pd
import pyarrow.csv

from . import cells
from .conversion import STORED, TEXT, as_text, read_columns

#: The largest text file and the largest workbook that are read.
MOST_BYTES, MOST_WORKBOOK_BYTES = 2 * 10**9, 10**8
#: The encodings that are told apart. The first five need no warning.
_PAGES = ["ascii", "utf_8", "utf_16", "utf_32", "cp1252", "utf_16_le", "utf_16_be", "cp1251"]
_PAGES += ["cp932", "cp949", "gb18030", "big5", "cp1253", "cp1255", "cp1256"]
_TOTAL = r"(grand |sub)?(totals?|sum|summe|gesamt|totaal|totale|suma|average|mean)\b"


def _encoding(raw: bytes) -> str:
    """The first ordinary encoding that fits, since a few accents tell too little; else the best."""
    if len(raw) > 10**6 and b"\0" not in raw[:999]:  # of a large file, only these lines tell
        raw = raw[: raw.rfind(b"\n", 0, 999) + 1] + b"".join(
            islice((line for line in io.BytesIO(raw) if not line.isascii()), 9999)
        )
    found = charset_normalizer.from_bytes(raw, threshold=1.0, cp_isolation=_PAGES)
    fits = {n: own.chaos for own in found for n in own.could_be_from_charset}
    usual = [n for n in _PAGES[:5] if fits.get(n, 1) < (0.35 if n == "cp1252" else 1)]
    if not (page := next(chain(usual, fits), None)):
        raise ValueError("This is neither an Excel file nor text. Save it as CSV or .xlsx.")
    if not usual and not page.startswith("utf"):
        warnings.warn(f"Read as {page}. If text looks wrong, pass encoding=.", stacklevel=4)
    return page


def _layout(lines: list[str], separators: str) -> tuple[str, int]:
    """The separator that gives the most rows of one length, and that length."""
    lines = [line for line in lines if line.strip() and not line.startswith("#")]

    def commonest(separator: str) -> tuple[int, int]:
        rows = list(csv.reader(lines, delimiter=separator, skipinitialspace=True))
        lone = (re.fullmatch(r"\s*-?[\d.]+(,\d+)?\s*", line) for line in lines[1:])
        if separator == "," and rows and len(rows[0]) == 1 and all(lone):
            return 0, 1  # one column, with decimal commas
        lengths = Counter(len(row) for row in rows if len(row) > 1)
        return max(zip(lengths.values(), lengths), default=(0, 1))

    found = {separator: commonest(separator) for separator in separators}
    # Decimal commas make a comma look regular in any file, so it must win clearly.
    return next((s, own[1]) for s, own in found.items() if own[0] >= 0.6 * max(found.values())[0])


def _text(path: Path, encoding: str | None) -> tuple[pd.DataFrame, str]:
    """Every row's cells, with nulls where a row ends early; and the separator."""
    data, odd = io.BytesIO(), dict[int, dict[int, str]]()
    with open(path, encoding=encoding or _encoding(path.read_bytes())) as file:
        head = [re.sub("^\ufeff|^```.*", "", line) for line in islice(file, 500)]
        if stated := re.fullmatch(r'"?sep=(.)"?\s*', "".join(head[:1])):
            head[0] = "\n"
        # A quotation mark that is never closed swallows the last line, which is ours.
        parts = chain(head, iter(lambda: file.read(2**20), ""), ["\n\x1a"])
        data.writelines(map(str.encode, parts))
    if (place := (raw := data.getvalue()).find(0)) >= 0:
        row = raw.count(10, 0, place) + 1
        raise ValueError(f"Row {row} holds a NUL character. Remove it, or pass encoding=.")
    separator, width = _layout(head, stated[1] if stated else "\t;|,")
    names, most = [*map(str, range(width))], width + 50

    def set_aside(row: Any) -> str:
        own = next(csv.reader([row.text[:99_999]], delimiter=separator, skipinitialspace=True))
        rest = {len(own) - 1: "".join(own[most:])} if len(own) > most else {}  # to spare memory
        odd[row.number - 1] = dict(enumerate(own[:most])) | rest
        return "skip"

    grid = pyarrow.csv.read_csv(
        pyarrow.py_buffer(raw),
        pyarrow.csv.ReadOptions(use_threads=False, column_names=names),
        pyarrow.csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, "string")),
    ).to_pandas(types_mapper=pd.ArrowDtype)
    grid.index, grid.columns = pd.RangeIndex(len(grid) + len(odd)).difference([*odd]), range(width)
    for key in grid if f'{separator} "'.encode() in raw else ():  # pyarrow leaves these quoted
        if (quoted := grid[key].str.fullmatch(' +".*" *')).any():
            grid.loc[quoted, key] = grid[key][quoted].str.strip().str[1:-1].str.replace('""', '"')
    del data, raw
    grid = pd.concat([grid, pd.DataFrame(odd.values(), [*odd], dtype=TEXT)]).sort_index()
    if grid.iloc[-1, 0] != "\x1a":
        raise ValueError(f"A quotation mark in row {len(grid)} is never closed. Close it.")
    return grid, separator


def _sheet(path: Path, sheet: str | int | None) -> pd.DataFrame:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(path.read_bytes()))
        sheets = {n: book.get_sheet_by_name(n).to_python(False) for n in book.sheet_names}
    except CalamineError as error:
        raise ValueError(f"This workbook cannot be read ({error}). Save it again.") from None
    filled = [name for name, rows in sheets.items() if rows]
    if sheet is None and len(filled) <= 1:
        sheet = filled[0] if filled else 0
    name = list(sheets)[sheet] if isinstance(sheet, int) and sheet in range(len(sheets)) else sheet
    if not isinstance(name, str) or name not in sheets:
        raise ValueError(f"The workbook has the sheets {filled}. Choose one with sheet=.")
    return pd.DataFrame([[*map(as_text, row)] for row in sheets[name]], dtype=TEXT)


def _find_header(grid: pd.DataFrame) -> int:
    """The first row that is about as full as the table; those above it are titles."""
    filled = grid.head(200).notna()
    counts, width = filled.sum(axis=1), (filled.mean() > 0.3).sum()
    comment = grid.head(200).iloc[:, 0].astype(str).str.startswith("# ")
    full = counts[(counts >= max(min(2, width), 0.6 * width)) & ~comment]
    top = int((full if len(full) else counts).index[0])
    row, below = grid.loc[top], grid.loc[top + 1 :].head(50)
    is_value = row.map(cells.is_value).astype(bool)
    gaps = below.map(cells.is_missing).astype(bool)
    valued = below.map(cells.is_value).astype(float).mask(gaps)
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


def _rows_like(grid: pd.DataFrame, row: pd.Series) -> Any:
    same = np.ones(len(grid), bool)
    for key in grid:
        own = grid[key][same].fillna("").str.strip(cells.PADDING + "`\xa0")
        same[same] = own == (cells.tidy(row.get(key)) or "")
        if not same.any():
            break
    return same


def _body(grid: pd.DataFrame, titles: pd.Series, width: int) -> pd.DataFrame:
    """The rows less any blank ones, the header again where files were joined, and notes."""
    kept = ~(_rows_like(grid, titles[:0]) | _rows_like(grid, titles))
    grid = grid.iloc[: kept.sum()] if kept[: kept.sum()].all() else grid[kept]  # a slice is no copy
    while len(grid) > 2 and width > 2 and not "".join(grid.iloc[-1, 1:].dropna()).strip():
        if not re.search(r"[^\W\d]:? \w", note := grid.iloc[-1, 0]):
            break
        warnings.warn(f"Row {grid.index[-1] + 1}, {note!r}, was left out as a note.", stacklevel=3)
        grid = grid.iloc[:-1]
    named = [key for key, title in titles.items() if cells.tidy(title)]
    filled = {key: grid[key].fillna("").str.strip() != "" for key in grid if key not in named}
    ragged = grid[max(named, default=0)].isna()
    for key in grid.columns[len(titles) :]:
        ragged |= filled[key]
    if ragged.any():
        size = grid.loc[ragged.idxmax()].dropna().index.max() + 1
        raise ValueError(
            f"Row {ragged.idxmax() + 1} has {size} cells, and the "
            f"header has {len(titles)}. Look there for a stray or missing separator or quote."
        )
    return grid[[key for key in grid if key in named or filled[key].any()]].fillna("")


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
        is_book = file.read(4) in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
    if path.stat().st_size > (limit := MOST_WORKBOOK_BYTES if is_book else MOST_BYTES):
        raise ValueError(f"{path} is over the limit of {limit:,} bytes. Read it in parts.")
    try:
        grid, separator = (_sheet(path, sheet), None) if is_book else _text(path, encoding)
    except (csv.Error, pyarrow.ArrowInvalid) as error:
        raise ValueError(f"A quotation mark in {path} is never closed ({error}).") from None
    except UnicodeError as error:
        raise ValueError(f"{path} cannot be decoded ({error}). Pass another encoding=.") from None
    head = grid.head(250 + (header if isinstance(header, int) else 0)).astype(object)
    head = head.map(cells.tidy).dropna(how="all").dropna(axis=1, how="all")
    if head.empty:
        raise ValueError(f"{path} is empty.")
    top = _find_header(head) if header == "auto" else header
    if top is not None and top not in head.index:
        raise ValueError(f"header={top!r} is not a row with content. Rows are counted from 0.")
    titles = pd.Series("", grid.columns) if top is None else grid.loc[top].dropna()
    body = _body(grid if top is None else grid.loc[top + 1 :], titles, head.shape[1])
    del grid
    if body.empty:
        raise ValueError(f"{path} has a header and no rows.")
    if top is not None:
        plain = str.maketrans(STORED)
        body.columns = [cells.name(cells.tidy(titles[key].translate(plain)), key) for key in body]
    if twice := sorted({*body.columns[body.columns.duplicated()]}):
        raise ValueError(f"The header has {twice} more than once. Rename those columns.")
    if unknown := set(text := [text] if isinstance(text, str) else text) - set(body):
        raise ValueError(f"text= names {sorted(unknown)}, but the columns are {[*body]}.")

    conventions, last = (separator, decimal, dayfirst, text), body.iloc[-1]
    totals = last[last.str.match(r"\s*" + _TOTAL, case=False)] if len(body) > 1 else last[:0]
    labels = {key: {own: ""} for key, own in totals.items() if (body[key] == own).sum() == 1}
    table = read_columns(body.replace(labels) if labels else body, *conventions)
    is_bare = labels and totals.str.fullmatch(rf"\s*{_TOTAL}\W*", case=False).any()
    if (is_bare and table.iloc[-1].isna().sum() > 1) or _adds_up(table, bool(labels)):
        message = f"Row {last.name + 1} looks like a row of totals, and was left out."
        warnings.warn(message, stacklevel=2)
        body = body.iloc[:-1]
    elif not labels:
        return table
    del table
    return read_columns(body, *conventions)
