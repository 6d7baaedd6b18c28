"""``pytest --nbmake notebooks`` runs copies in memory, in the quick profile."""

import os
import re
from pathlib import Path

import pytest

os.environ["UQLIB_PROFILE"] = "quick"
os.environ["UQLIB_CHECK_RECORDS"] = "1"  # stale records are an error here, not a warning

collect_ignore_glob = ["*/*.py"]  # shared code, which the notebooks run

_UNAVAILABLE = "(MissingDataError|OSError.*The encoder).*https://"
_STAND_IN = Path(__file__).parents[1] / "checks" / "start_stand_in.py"


def pytest_addoption(parser):
    parser.addoption("--stand-in-gpu", action="store_true", help="pretend that there is a GPU")


def pytest_configure(config):
    """A kernel runs the file that PYTHONSTARTUP names before its first cell."""
    if config.getoption("--stand-in-gpu", False):
        os.environ["PYTHONSTARTUP"] = str(_STAND_IN)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """Skip a notebook whose data or encoder cannot be had, except under CI."""
    report = yield
    if report.failed and not os.environ.get("CI"):
        lines = str(report.longrepr).splitlines()
        missing = [line for line in lines if re.search(_UNAVAILABLE, line)]
        if missing:
            report.outcome, report.longrepr = "skipped", (str(item.path), 0, missing[-1])
    return report
