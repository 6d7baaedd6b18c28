import runpy
import subprocess
import sys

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


def test_another_process_agrees(tmp_path):
    text = NOTEBOOK + "from uqlib.runs.fingerprint import fingerprint\nprint(fingerprint(run))"
    here = of(text, tmp_path / "a.py")
    assert subprocess.check_output([sys.executable, tmp_path / "a.py"], text=True).strip() == here
