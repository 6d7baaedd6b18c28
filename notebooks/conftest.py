"""``pytest --nbmake notebooks`` runs copies in memory, in the quick profile."""

import os
import re

import pytest

os.environ["UQLIB_PROFILE"] = "quick"
os.environ["UQLIB_CHECK_RECORDS"] = "1"  # stale records are an error here, not a warning

_UNAVAILABLE = "(MissingDataError|OSError.*The encoder).*https://"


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
