"""For commands that run until they are stopped."""

from __future__ import annotations

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import click

from corrie.cli.output import say
from corrie.errors import CorrieError
from corrie.runtime import env
from corrie.store.errors import FencedError


@contextmanager
def until_stopped() -> Iterator[None]:
    """Ctrl-C and SIGTERM end the block as a success, so that what is open gets closed."""
    is_main = threading.current_thread() is threading.main_thread()
    before = signal.signal(signal.SIGTERM, signal.default_int_handler) if is_main else None
    try:
        with suppress(KeyboardInterrupt):
            yield
    finally:
        if before is not None:
            signal.signal(signal.SIGTERM, before)


def repeat(publish: Callable[[], None], interval_seconds: float) -> None:
    """A round that fails publishes nothing, and the next one tries again."""
    due = env.monotonic()
    with until_stopped():
        while True:
            sys.stdout.flush()
            # After a slow round, the rounds that it overran are skipped.
            due = max(due + interval_seconds, env.monotonic())
            env.sleep(max(0, due - env.monotonic()))
            try:
                publish()
            except FencedError:
                raise
            except (CorrieError, click.ClickException) as error:
                say(f"this round failed: {' '.join(str(error).splitlines())}")
