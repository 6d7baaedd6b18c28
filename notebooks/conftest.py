"""``pytest --nbmake notebooks`` runs copies, in the quick profile."""

import os
import re
import runpy
from pathlib import Path

import nbformat
import pytest

os.environ["UQLIB_PROFILE"] = "quick"
os.environ["UQLIB_CHECK_RECORDS"] = "1"  # stale records are an error here

collect_ignore_glob = ["*/*.py"]  # shared code, which the notebooks run

_UNAVAILABLE = "(MissingDataError|OSError.*The encoder).*https://"
_ROOT = Path(__file__).parents[1]
_STAND_IN = _ROOT / "checks" / "start_stand_in.py"
_TOOL = runpy.run_path(str(_ROOT / "tools" / "notebooks.py"))


def pytest_addoption(parser):
    parser.addoption(
        "--stand-in-gpu",
        action="store_true",
        help="pretend that there is a GPU",
    )
    parser.addoption(
        "--built-next",
        action="store_true",
        help="leave out what the build will run",
    )
    parser.addoption(
        "--tensors-only",
        action="store_true",
        help="leave out the chapters that only call the estimators",
    )


def pytest_configure(config):
    """A kernel first runs the file that PYTHONSTARTUP names."""
    if config.getoption("--stand-in-gpu", False):
        os.environ["PYTHONSTARTUP"] = str(_STAND_IN)


def pytest_ignore_collect(collection_path, config):
    """Leave out a run that could only repeat another."""
    if collection_path.suffix != ".ipynb":
        return None
    notebook = nbformat.read(collection_path, 4)
    if config.getoption("--tensors-only", False):
        code = "".join(cell.source for cell in _TOOL["code_cells"](notebook))
        if not re.search(r"\btorch\b|chain_|network_", code):
            return True
    if config.getoption("--stand-in-gpu", False):
        return not _TOOL["may_use_a_device"](notebook) or None
    return (
        config.getoption("--built-next", False)
        and not _TOOL["has_profile"](notebook)
    ) or None


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """Skip a notebook whose data or encoder cannot be had, except in CI."""
    report = yield
    if report.failed and not os.environ.get("CI"):
        lines = str(report.longrepr).splitlines()
        missing = [line for line in lines if re.search(_UNAVAILABLE, line)]
        if missing:
            report.outcome, report.longrepr = (
                "skipped",
                (str(item.path), 0, missing[-1]),
            )
    return report
