import os

import pytest


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """In CI a skip is a failure, unless it is for want of Java Hollow's jar."""
    report = yield
    if report.skipped and os.environ.get("CORRIE_NO_SKIPS") == "1":
        reason = str(report.longrepr)
        if "HOLLOW_JAR" not in reason or os.environ.get("HOLLOW_JAR"):
            report.outcome, report.longrepr = "failed", f"{item.name} was skipped: {reason}"
    return report
