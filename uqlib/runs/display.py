"""Prose whose numbers are computed, and a chapter's entries in the book's scorecard."""

import inspect
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd


def say(text: str) -> None:
    """Show Markdown as a notebook cell's output."""
    from IPython.display import Markdown, display  # only notebooks have IPython

    display(Markdown(text))


def show_code(*parts: Any) -> None:
    """Show the source of functions, classes or modules that chapters share."""
    say("```python\n" + "\n\n".join(map(inspect.getsource, parts)) + "```")


def markdown_table(header: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    """A table in Markdown, with each cell on one line.

    >>> print(markdown_table(["a", "b"], [[1, "two  words"]]))
    | a | b |
    | --- | --- |
    | 1 | two words |
    """
    lines: list[Iterable[object]] = [header, ["---"] * len(header), *rows]
    cells = ((" ".join(str(cell).split()) for cell in line) for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


def score_card(
    paper: str,
    scale: str,
    findings: Mapping[str, tuple[str, str, str]],
    numbers: pd.DataFrame | None = None,
) -> None:
    """Show a chapter's findings as a table, and leave them in its output for the scorecard.

    ``findings`` maps a figure or table to its claim, what we found, and the verdict. ``numbers``
    is from :func:`compare`, and ``scale`` says what ran.
    """
    from IPython.display import display

    rows = [[item, *(" ".join(text.split()) for text in own)] for item, own in findings.items()]
    table = markdown_table(["", "the paper", "we found", "verdict"], rows)
    cells = [] if numbers is None else json.loads(numbers.to_json(orient="records"))
    entry = {"paper": paper, "scale": scale, "findings": rows, "numbers": cells}
    display({"text/markdown": table}, raw=True, metadata={"scorecard": entry})
