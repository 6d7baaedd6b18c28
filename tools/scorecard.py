"""Write book/scorecard.md from the verdicts that the chapters computed from their records."""

from pathlib import Path

import nbformat
import pandas as pd

from uqlib import runs
from uqlib.runs.display import markdown_table

ROOT = Path(__file__).resolve().parents[1]
PAGE = ROOT / "book" / "scorecard.md"
PAPERS = {"deqr": "Deep evidential quantile regression", "rba": "Residual Bayesian attention"}
OPENING = """\
<!-- Written by tools/scorecard.py. To change it, change a chapter and run make reproduce. -->
# Scorecard

Every figure and table of both papers, with what it claims and what we found. Each links to its \
chapter, whose code decides the verdict. A claim in words is *reproduced* if every part of it came \
true. A number is judged by [one rule](runs.md#verdicts), and ours is a mean ± two standard \
deviations (one in DEQR's Table 1, [as theirs is](errata.md)).
"""


def entries() -> list[dict]:
    """What each chapter's ``runs.score_card`` left in its output, with a link to the chapter."""
    return [
        output.metadata.scorecard | {"link": f"../{path.relative_to(ROOT).as_posix()}"}
        for path in sorted(ROOT.glob("notebooks/*/*.ipynb"))
        for cell in nbformat.read(path, 4).cells
        for output in cell.get("outputs", ())
        if "scorecard" in output.get("metadata", {})
    ]


def numbers(found: list[dict], paper: str) -> pd.DataFrame:
    rows = [row for entry in found if entry["paper"] == paper for row in entry["numbers"]]
    return pd.DataFrame(rows).astype({"sd": float})


def in_order(item: str) -> tuple[str, int]:
    kind, number = item.split()
    return kind, int(number)


def page() -> str:
    found, parts = entries(), [OPENING]
    for paper, title in PAPERS.items():
        claims = {
            item: [f"[{item.replace(' ', '&nbsp;')}]({entry['link']})", *words, entry["scale"]]
            for entry in found
            if entry["paper"] == paper
            for item, *words in entry["findings"]
        }
        header = ["", "the paper", "we found", "verdict", "ran at"]
        rows = [claims[item] for item in sorted(claims, key=in_order)]
        own = numbers(found, paper)
        parts += [f"## {title}\n", markdown_table(header, rows) + "\n"]
        parts.append(f"Its {len(own)} reported numbers: {runs.tally(own)}.\n")
        for item in sorted(set(own["item"]), key=in_order):
            cells = own[own["item"] == item]
            labels = cells[["dataset", "method", "metric"]].replace("_", " ", regex=True)
            beside = runs.side_by_side(cells, 1 if (paper, item) == ("deqr", "Table 1") else 2)
            rows = [(*a, *b) for a, b in zip(labels.values, beside.values)]
            header = ["data", "method", "score", "theirs", "ours", "runs", "verdict"]
            table = markdown_table(header, rows)
            parts.append(f":::{{dropdown}} {item}: {runs.tally(cells)}\n{table}\n:::\n")
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
