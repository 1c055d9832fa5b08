"""Freezes a child process, as a long pause or a debugger would."""

import os
import signal
from contextlib import contextmanager


def wait_until_frozen(process):
    """A signal is only queued: the threads run on until one of them has taken it."""
    report = os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
    assert report.si_code == os.CLD_STOPPED, "it has ended"


@contextmanager
def frozen(process):
    process.send_signal(signal.SIGSTOP)
    try:
        wait_until_frozen(process)
        yield
    finally:
        process.send_signal(signal.SIGCONT)
