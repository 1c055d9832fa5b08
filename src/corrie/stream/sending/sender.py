"""One process's side of a `Client`: the lines that wait, and the thread that sends them.

- Batches go one at a time and in order, so a count of settled lines tells a flush when it is done.
- A batch keeps its bytes and its key through every attempt. It is cut up again, under new keys,
  only while no attempt can have been counted.
- A signal handler may raise, add, flush or close at any point of a caller's work. So one append
  takes a line, only the thread removes lines, and no lock is needed to send, flush or close.
- The thread starts with the first line and ends when idle, so an unused client holds nothing.
"""

from __future__ import annotations

import itertools
import os
import random
import sys
import threading
from dataclasses import dataclass
from typing import TYPE_CHECKING

from corrie.stream.reporting import Warnings
from corrie.stream.signals import SignalSafeCondition

if TYPE_CHECKING:
    from urllib3 import HTTPConnectionPool

    from corrie.stream.sending.posting import Answer, Endpoint

_BATCH_BYTES = 1 << 20
"""Also the most that nginx takes by default."""
_LINE_OVERHEAD_BYTES = 48
_IDLE_SECONDS = 30
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.1, 5.0
_LONGEST_RETRY_AFTER_SECONDS = 60
_HOPELESS = (400, 413, 415, 422)
"""The body itself is at fault. All else, a wrong token too, may be put right at the other end."""


@dataclass(frozen=True)
class ClientMetrics:
    """Of this process. Each event that was added is sent, dropped or waiting."""

    sent: int
    """Acknowledged as durable, with the rejected ones."""
    rejected: int
    dropped: int
    retries: int
    waiting: int
    waiting_bytes: int
    trouble: str | None
    """Why the last attempt failed, until one gets through."""


@dataclass(frozen=True)
class Sending:
    endpoint: Endpoint
    send_seconds: float
    max_bytes: int
    drops: bool


class Sender:
    def __init__(self, settings: Sending) -> None:
        self.is_closed = False
        self._settings, self._url = settings, settings.endpoint.url
        self._lines: list[bytes] = []
        """Until they are settled, so with the batch that is under way at their front."""
        self._work, self._progress = SignalSafeCondition(), SignalSafeCondition()
        self._warnings = Warnings()
        self._trouble: str | None = None
        # Callers write these.
        self._adding = threading.RLock()
        self._added_bytes = self._dropped = self._wanted = 0
        # The thread that holds `_running` writes these.
        self._running = threading.Lock()
        self._is_idle = False
        self._batch_bytes = _BATCH_BYTES
        self._answered = self._settled = self._settled_bytes = 0
        """A line counts as answered before it leaves `_lines`, and as settled after."""
        self._sent = self._rejected = self._refused = self._retries = 0
        self._key_prefix, self._key_numbers = os.urandom(16).hex(), itertools.count()

    def put(self, line: bytes) -> None:
        size_bytes = len(line) + _LINE_OVERHEAD_BYTES
        while not self._take(line, size_bytes):
            if self._settings.drops or self.is_closed or size_bytes > self._settings.max_bytes:
                cause = self._trouble or "raise max_bytes"
                return self.drop(1, "full", f"the buffer is full ({cause})")
            self._hurry()
            self._progress.wait_for(lambda: self._has_room(size_bytes) or self.is_closed, None)
        if self._is_idle or self._is_due():
            self._work.notify_all()
        return self._start()

    def drop(self, count: int, topic: str, cause: str) -> None:
        with self._adding:
            self._dropped += count
        self._warnings.warn(topic, f"events for {self._url} are being dropped: {cause}")

    def flush(self, timeout: float | None) -> str | None:
        """What keeps it from being done, if it is not."""
        wanted = self._hurry()

        def left() -> int:
            return min(wanted, self._taken()) - self._settled

        self._progress.wait_for(lambda: left() <= 0 or self.is_closed, timeout)
        if (count := left()) <= 0:
            return None
        cause = self._trouble or "there is no answer yet"
        return f"{self._url} has not acknowledged {count:,} events: {cause}"

    def close(self) -> None:
        self.is_closed = True
        self._work.notify_all()
        self._progress.notify_all()

    def metrics(self) -> ClientMetrics:
        waiting = 0 if self.is_closed else len(self._lines)
        return ClientMetrics(
            sent=self._sent,
            rejected=self._rejected,
            dropped=self._dropped + self._refused + (len(self._lines) if self.is_closed else 0),
            retries=self._retries,
            waiting=waiting,
            waiting_bytes=self._waiting_bytes() if waiting else 0,
            trouble=self._trouble,
        )

    def _take(self, line: bytes, size_bytes: int) -> bool:
        with self._adding:
            if self.is_closed or not self._has_room(size_bytes):
                return False
            self._added_bytes += size_bytes
            self._lines.append(line)
            return True

    def _taken(self) -> int:
        """Never too few, and too many only while a batch is being settled."""
        return len(self._lines) + self._answered

    def _waiting_bytes(self) -> int:
        return self._added_bytes - self._settled_bytes if self._lines else 0

    def _has_room(self, size_bytes: int) -> bool:
        return self._waiting_bytes() + size_bytes <= self._settings.max_bytes

    def _is_due(self) -> bool:
        enough_bytes = min(self._batch_bytes, self._settings.max_bytes // 2)
        return self._waiting_bytes() >= enough_bytes or self._wanted > self._settled

    def _hurry(self) -> int:
        wanted = self._taken()
        self._wanted = max(self._wanted, wanted)
        self._work.notify_all()
        self._start()
        return wanted

    def _start(self) -> None:
        """A spare thread does no harm, so nothing here records that one was started."""
        if self._running.locked() or not self._lines or self.is_closed:
            return
        handled = sys.exception()
        try:
            threading.Thread(target=self._run, name="corrie-client", daemon=True).start()
        except RuntimeError as error:
            if error.__context__ not in (None, handled):
                # A signal handler's exception upset the lock on which `start` waits.
                raise error.__context__ from None
            self._trouble = str(error)

    def _run(self) -> None:
        # A line that comes as the thread gives up finds it still running, so it looks again.
        while self._lines and not self.is_closed and self._running.acquire(blocking=False):
            try:
                with self._settings.endpoint.pool() as pool:
                    while batch := self._next_batch():
                        self._deliver(pool, batch)
            finally:
                self._running.release()

    def _next_batch(self) -> list[bytes]:
        self._is_idle = True
        self._work.wait_for(lambda: self._lines or self.is_closed, _IDLE_SECONDS)
        self._is_idle = False
        if self._lines:
            pause = self._settings.send_seconds
            self._work.wait_for(lambda: self._is_due() or self.is_closed, pause)
        if self.is_closed:
            return []
        ends = itertools.accumulate(map(len, self._lines))
        count = sum(1 for _ in itertools.takewhile(self._batch_bytes.__ge__, ends))
        return self._lines[: count or 1]

    def _deliver(self, pool: HTTPConnectionPool, batch: list[bytes]) -> None:
        body, key = b"".join(batch), f"{self._key_prefix}-{next(self._key_numbers)}"
        may_count, pause = False, _FIRST_PAUSE_SECONDS
        while True:
            answer = self._settings.endpoint.post(pool, body, key)
            may_count = may_count or answer.may_count
            if answer.status == 413 and len(batch) > 1 and not may_count:
                self._batch_bytes = len(body) // 2
                return None
            if answer.status == 200 or answer.status in _HOPELESS:
                return self._settle(len(batch), len(body), answer)
            # That the other end has closed a kept connection, once, is no news.
            if self._trouble or answer.status is not None or not answer.may_count:
                self._warnings.warn("retry", f"cannot send to {self._url} yet: {answer.cause}")
            self._trouble = answer.cause
            seconds = min(answer.retry_seconds, _LONGEST_RETRY_AFTER_SECONDS)
            seconds += pause * random.uniform(0.5, 1)
            if self._progress.wait_for(lambda: self.is_closed, seconds):
                return None
            self._retries += 1
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)

    def _settle(self, count: int, body_bytes: int, answer: Answer) -> None:
        self._trouble = None
        if answer.status != 200:
            self._warnings.warn("refused", f"{self._url} refused events: {answer.cause}")
        elif answer.rejected:
            self._warnings.warn("rejected", f"{self._url} rejected events: {answer.cause}")
        self._answered += count
        self._sent += count * (answer.status == 200)
        self._refused += count * (answer.status != 200)
        self._rejected += answer.rejected
        self._settled_bytes += body_bytes + count * _LINE_OVERHEAD_BYTES
        del self._lines[:count]
        self._settled = self._answered
        self._progress.notify_all()
