"""Calling a user's function whose failure must not stop corrie."""

from __future__ import annotations

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def logging_errors(log: logging.Logger, message: str, *arguments: object) -> Iterator[None]:
    """Logs whatever the block raises, `CancelledError` too, and goes on.

    Only the main thread can be told to exit, so only there do Ctrl-C and `sys.exit` pass.
    """
    try:
        yield
    except BaseException as error:
        is_exit = isinstance(error, KeyboardInterrupt | SystemExit)
        if is_exit and threading.current_thread() is threading.main_thread():
            raise
        log.exception(message, *arguments)
