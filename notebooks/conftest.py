"""``pytest --nbmake notebooks`` runs copies in memory, in the quick profile."""

import os

import pytest

os.environ["UQLIB_PROFILE"] = "quick"
os.environ["UQLIB_CHECK_RECORDS"] = "1"  # stale records are an error here, not a warning


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """Skip a notebook whose data cannot be had, except under CI."""
    report = yield
    if report.failed and not os.environ.get("CI"):
        lines = str(report.longrepr).splitlines()
        missing = [line for line in lines if "MissingDataError" in line and "https://" in line]
        if missing:
            report.outcome, report.longrepr = "skipped", (str(item.path), 0, missing[-1])
    return report
