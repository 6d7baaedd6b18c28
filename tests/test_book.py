"""The committed book agrees with its code."""

import fnmatch
import re
import runpy
from pathlib import Path

import nbformat
import pytest
import yaml

import uqlib

ROOT = Path(__file__).parents[1]
TOOL = runpy.run_path(str(ROOT / "tools" / "notebooks.py"))
every_notebook = pytest.mark.parametrize(
    "path", TOOL["every_notebook"](), ids=lambda path: path.stem
)


@every_notebook
def test_outputs_are_those_of_the_code(path):
    assert not TOOL["problems"](nbformat.read(path, 4)), "run `make reproduce` for this notebook"


def test_an_edit_or_a_skipped_cell_is_noticed():
    notebook = nbformat.read(ROOT / "notebooks/deqr/student_t.ipynb", 4)
    cell = TOOL["code_cells"](notebook)[2]
    cell.source, cell.execution_count = cell.source + "\nq = 0.5", 99
    assert len(TOOL["problems"](notebook)) == 2


@every_notebook
def test_a_chapter_is_listed_and_the_build_runs_it_unless_it_has_a_profile(path):
    name = path.relative_to(ROOT).as_posix()
    assert f"file: {name.removesuffix('.ipynb')}\n" in (ROOT / "_toc.yml").read_text()
    skipped = yaml.safe_load((ROOT / "_config.yml").read_text())["execute"]["exclude_patterns"]
    text = path.read_text(encoding="utf-8")
    assert any(fnmatch.fnmatch(name, pattern) for pattern in skipped) == ("runs.Lab(" in text)
    assert ("runs.Lab(" in text) == ("profile: paper" in text)


def test_records_stay_small():
    assert sum(path.stat().st_size for path in ROOT.glob("notebooks/results/*/*")) < 30e6


def test_every_rba_equation_has_code_and_a_test():
    tests = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("tests/*/test_*.py"))
    page, numbers = (ROOT / "book/rba_equations.md").read_text(encoding="utf-8"), []
    for spans, code, test in re.findall(r"^\| ([\d–, ]+) \|.*?`(\w+)` \| `(\w+)`", page, re.M):
        assert hasattr(uqlib.rba, code) or hasattr(uqlib, code)
        assert f"def test_{test}_" in tests
        for ends in (span.split("–") for span in spans.split(", ")):
            numbers += range(int(ends[0]), int(ends[-1]) + 1)
    assert sorted(numbers) == list(range(1, 86))


@pytest.mark.parametrize("page", ["README.md", "book/estimators.md", "book/runs.md"])
def test_examples_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.S)
    (tmp_path / "example.py").write_text("\n".join(blocks), encoding="utf-8")
    runpy.run_path("example.py", run_name="__main__")
    assert capsys.readouterr().out
