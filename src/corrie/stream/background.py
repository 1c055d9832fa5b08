"""What the thread that saves and the thread that publishes share: retries, and an outbox.

What may pass, such as a locked database or a store that is down, is tried again for as long as it
takes. Any other error stops the pipeline, and is raised to whoever next adds or flushes.
"""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TypeVar

from corrie.errors import StoreError
from corrie.metrics import Meter
from corrie.stream.databases.protocols import Queued, Unavailable
from corrie.stream.reporting import Warnings
from corrie.stream.saving.saver import Saved

T = TypeVar("T")

_FIRST_PAUSE_SECONDS = 0.05
_LONGEST_PAUSE_SECONDS = 2.0
_FIRST_PACE_SECONDS = 1.0
_SHORTEST_POLL_SECONDS = 0.05
_MOST_PENDING_VALUES = 2_000_000


class Retrier:
    def __init__(self, meter: Meter) -> None:
        self.stopping = threading.Event()
        self.troubles: dict[str, Exception] = {}
        """By step, while it is failing."""
        self._meter = meter
        self._warnings = Warnings()

    def run(self, step: str, work: Callable[[], T]) -> T:
        pause = _FIRST_PAUSE_SECONDS
        while True:
            try:
                with self._meter.timing(step):
                    result = work()
            except Queued:
                if self.stopping.is_set():
                    raise
            except (Unavailable, StoreError) as error:
                self.troubles[step] = error
                self._meter.failed()
                self._warnings.warn(step, f"cannot {step} ({error}); nothing is lost, trying again")
                if self.stopping.wait(pause):
                    raise
                pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
            else:
                self.troubles.pop(step, None)
                if not self.troubles:
                    self._meter.recovered()
                self._warnings.resolve(step, f"able to {step} again")
                return result


class Outbox:
    """The saves that wait to be published. Past a bound it keeps only the newest one's number."""

    def __init__(self, pace_seconds: float) -> None:
        self._pace_seconds = pace_seconds
        self._changed = threading.Condition(threading.Lock())
        self._pending: list[Saved] = []
        self._values = 0
        self._newest = self._published = -1
        self._flushes = 0
        self._due = 0.0
        self._is_closed = False

    def put(self, saved: Saved) -> None:
        with self._changed:
            self._values += 10 + _values_in(saved)
            if self._pending and self._values > _MOST_PENDING_VALUES:
                self._pending, self._values, saved = [], 0, replace(saved, changes=None)
            self._pending.append(saved)
            # Numbers come again from a database that was set back.
            self._newest, self._published = saved.number, min(self._published, saved.number - 1)
            self._changed.notify_all()

    def take(self) -> list[Saved] | None:
        """Waits until it is time to publish, or to look for others' saves. None once closed."""
        start = time.monotonic()
        with self._changed:
            while not self._is_closed:
                delay = 0 if self._flushes else self._due - time.monotonic()
                if self._pending and delay <= 0:
                    # Catching up at the start does not keep the first results waiting for long.
                    most = math.inf if self._published >= 0 else _FIRST_PACE_SECONDS
                    self._due = time.monotonic() + min(self._pace_seconds, most)
                    taken, self._pending, self._values = self._pending, [], 0
                    return taken
                if not self._pending:
                    pause = max(0 if self._flushes else self._pace_seconds, _SHORTEST_POLL_SECONDS)
                    if (delay := start + pause - time.monotonic()) <= 0:
                        return []
                self._changed.wait(delay)
            return None

    def mark_published(self, number: int) -> None:
        with self._changed:
            self._published = number
            self._changed.notify_all()

    @contextmanager
    def unpaced(self) -> Iterator[None]:
        """For a whole flush, so that what is saved already is published while the rest is saved."""
        with self._changed:
            self._flushes += 1
            self._changed.notify_all()
        try:
            yield
        finally:
            with self._changed:
                self._flushes -= 1

    def wait_until_published(self, timeout: float | None) -> bool:
        with self._changed:
            number = self._newest
            self._changed.wait_for(lambda: self._is_closed or self._published >= number, timeout)
            return self._published >= number

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()


def _values_in(saved: Saved) -> int:
    return sum(len(column) for change in saved.changes or () for column in change.rows.values())
