import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from uqlib.runs.fingerprint import fingerprint

NOTEBOOK = """
import numpy as np
from scipy.stats import norm
import uqlib

RATE, GRID, UNUSED = 0.1, np.arange(3000.0), 1
MODEL = uqlib.EvidentialRegressor(dropout=0.2)

class Own(uqlib.networks.GaussianHead):
    weight = 4
    def loss(self, raw, y):
        return super().loss(raw, y) * 5

def helper(power=2):
    return [RATE**power for _ in GRID]

def run(seeds):
    "Words."
    return helper(), MODEL, Own(), norm.cdf(0), {"a", "b", "c"}  # a comment
"""


def of(text, path):
    path.write_text(text)
    return fingerprint(runpy.run_path(str(path), run_name="notebook")["run"])


@pytest.mark.parametrize(
    ("old", "new", "changes"),
    [
        ("0.1,", "0.3,", True),
        ("3000.0", "3001.0", True),
        ("dropout=0.2", "dropout=0.3", True),
        ("weight = 4", "weight = 3", True),
        ("* 5", "* 6", True),
        ("power=2", "power=3", True),
        ("RATE**", "RATE*", True),
        ("for _ in", "for other in", False),
        ("0), 1", "0), 2", False),
        ("Words.", "Other words.", False),
        ("  # a comment", "\n\n", False),
    ],
)
def test_only_what_a_run_reaches_counts(tmp_path, old, new, changes):
    assert old in NOTEBOOK
    before, after = (
        of(NOTEBOOK, tmp_path / "a.py"),
        of(NOTEBOOK.replace(old, new), tmp_path / "b.py"),
    )
    assert (before != after) == changes


@pytest.mark.parametrize("runner", [[], ["-m", "cProfile", "-o", os.devnull]])
def test_another_process_agrees(tmp_path, runner):
    text = NOTEBOOK + "from uqlib.runs.fingerprint import fingerprint\nprint(fingerprint(run))"
    here = of(text, tmp_path / "a.py")
    command = [sys.executable, *runner, tmp_path / "a.py"]
    assert subprocess.check_output(command, text=True).strip() == here


def test_a_local_variable_counts_by_its_use_and_not_by_its_name(tmp_path):
    body = "def run(x):\n    a, b = x, 2\n    return [a - b * G for G in range(G)]\nG = 3"
    same, swapped = body.replace("a", "c").replace("rcnge", "range"), body.replace("a - b", "b - a")
    first, renamed, changed = (
        of(text, tmp_path / f"{n}.py") for n, text in enumerate((body, same, swapped))
    )
    assert first == renamed != changed


@pytest.mark.parametrize(
    ("script", "whole"),
    [
        ("import mine.tools\ndef run(): return mine.tools.used()", False),
        ("from mine import tools as t\ndef run(): return [t.used() for _ in 'a']", False),
        ("from mine.tools import used\ndef run(): return used()", False),
        ("from mine import tools\ndef run(): return getattr(tools, 'used')()", True),
        ("def run():\n    from mine.tools import used\n    return used()", True),
        ("def run():\n    from mine import tools\n    return tools.used()", True),
    ],
)
def test_an_edit_in_an_imported_module_counts(tmp_path, monkeypatch, script, whole):
    module, keys = "RATE = 1\ndef used(): return RATE + 2\ndef spare(): return 3\n", []
    for number, edit in enumerate(["none", "1", "2", "3", "none"]):
        (folder := tmp_path / str(number) / "mine").mkdir(parents=True)
        (folder / "tools.py").write_text(module.replace(edit, "9"))
        with monkeypatch.context() as patch:
            patch.syspath_prepend(folder.parent)
            keys.append(of(script, folder.parent / "script.py"))
        del sys.modules["mine"], sys.modules["mine.tools"]
    assert [key != keys[0] for key in keys[1:]] == [True, True, whole, False]


def test_a_library_counts_by_its_name_wherever_pip_put_it(tmp_path, monkeypatch):
    keys = []
    for version in "12":
        for name in ("theirs", "theirs-1.dist-info"):
            (tmp_path / version / name).mkdir(parents=True)
        (tmp_path / version / "theirs/__init__.py").write_text(f"def f(): return {version}")
        (tmp_path / version / "theirs-1.dist-info/RECORD").write_text("theirs/__init__.py,,")
        monkeypatch.syspath_prepend(tmp_path / version)
        keys.append(of("import theirs\ndef run(): return theirs.f()", tmp_path / "script.py"))
        del sys.modules["theirs"]
    assert keys[0] == keys[1]


def test_a_users_code_has_the_key_that_it_had_at_0cbbc89():
    """Records are named by it, so moving or renaming the library's code must not change it."""
    here = Path(__file__).parent
    lines = (here / "saved/keys-0cbbc89.txt").read_text().splitlines()
    released = {name: key for key, name in (line.split(" ", 1) for line in lines)}
    assert runpy.run_path(str(here / "make_keys.py"))["keys"]() == released


def test_a_subclass_of_an_estimator_counts_by_its_own_methods(tmp_path):
    script = (
        "import uqlib\nclass Mine(uqlib.RBARegressor):\n    def extra(self): return {}\n"
        "def run(): return Mine()"
    )
    keys = [of(script.format(value), tmp_path / f"{n}.py") for n, value in enumerate([1, 1, 2])]
    assert keys[0] == keys[1] != keys[2]
