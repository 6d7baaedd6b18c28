"""Prints saved/keys-0cbbc89.txt. It was run at that commit, and the file is never remade."""

import json
import pkgutil
import runpy
import tempfile
from pathlib import Path

from uqlib.runs.fingerprint import fingerprint

NAMES = Path(__file__).parents[2] / "released" / "names-0cbbc89.json"
#: A user's imports, and what the run then uses.
SCRIPTS = [
    ("import uqlib", "uqlib.runs.checkpoint('a'), uqlib.datasets.load"),
    ("import uqlib.datasets", "uqlib.datasets.Cubic()"),
    ("import uqlib.datasets as data", "data.Cubic()"),
    ("import uqlib.runs.display as display", "display.markdown_table"),
    ("from uqlib import datasets, metrics, plots, runs", "datasets, metrics, plots, runs"),
    ("from uqlib import estimators, learners, scorers", "estimators, learners, scorers"),
    ("from uqlib import evaluation, tables, targets", "evaluation, tables, targets"),
    ("from uqlib.runs import Lab, checkpoint", "Lab, checkpoint('a')"),
    ("from uqlib.metrics import auroc, picp, rmse", "auroc, picp, rmse"),
    ("from uqlib.datasets import Cubic; problem = Cubic('gamma')", "problem"),
    ("from uqlib.networks import GaussianHead; head = GaussianHead()", "head"),
    ("from uqlib.training import Schedule; schedule = Schedule()", "schedule"),
    ("from uqlib.scorers import interval_score; scorer = interval_score(0.9)", "scorer"),
    ("import uqlib; model = uqlib.EvidentialRegressor(dropout=0.2)", "model"),
]


def key_of_script(imports, uses):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "script.py")
        path.write_text(f"{imports}\ndef run(seeds):\n    return {uses}\n")
        return fingerprint(runpy.run_path(str(path), run_name="script")["run"])


def keys():
    """The key of each script, and of each public name when a run imports it."""
    places = [place for place in json.loads(NAMES.read_text()) if "." not in place.split(":")[1]]
    by_script = {imports: key_of_script(imports, uses) for imports, uses in SCRIPTS}
    return by_script | {place: fingerprint(pkgutil.resolve_name(place)) for place in places}


if __name__ == "__main__":
    for name, key in keys().items():
        print(key, name)
