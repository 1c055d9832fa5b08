import os
import signal

import pytest


def pytest_configure():
    """A shell's `&` has these ignored, and every process that a test starts would inherit that."""
    handlers = {signal.SIGINT: signal.default_int_handler, signal.SIGQUIT: signal.SIG_DFL}
    for number, handler in handlers.items():
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, handler)


@pytest.fixture(autouse=True)
def patient_status(monkeypatch):
    """Otherwise `status()` takes a busy machine for a store that does not answer."""
    monkeypatch.setattr("corrie.consumer.refresh.health._HEARTBEAT_WAIT_SECONDS", 60)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """In CI a skip is a failure, unless it is for want of Java Hollow's jar."""
    report = yield
    if report.skipped and os.environ.get("CORRIE_NO_SKIPS") == "1":
        reason = str(report.longrepr)
        if "HOLLOW_JAR" not in reason or os.environ.get("HOLLOW_JAR"):
            report.outcome, report.longrepr = "failed", f"{item.name} was skipped: {reason}"
    return report
