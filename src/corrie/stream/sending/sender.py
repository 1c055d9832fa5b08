"""One process's side of a `Client`: the lines that wait, and the loop that sends them.

- Batches go one at a time and in order, so a count of finished lines tells a flush when it is done.
- A batch keeps its bytes and its idempotency key through every attempt. It is split, under new
  keys, only while the collector cannot have counted any attempt.
- A signal handler may raise, add, flush or close at any point of a caller's work. So a line is
  added by one append, only the loop removes lines, and sending, flushing and closing take no lock.
- The loop starts with the first line and ends when idle, so an unused client holds no thread.
"""

from __future__ import annotations

import itertools
import sys
import threading
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from corrie.runtime import env
from corrie.runtime.backoff import Backoff
from corrie.stream.reporting import Warnings
from corrie.stream.signals import SignalSafeCondition

if TYPE_CHECKING:
    from urllib3 import HTTPConnectionPool

    from corrie.stream.sending.posting import Answer, Endpoint

_BATCH_BYTES = 1 << 20
"""This is also the largest body that nginx accepts by default."""
_LINE_OVERHEAD_BYTES = 48
_IDLE_SECONDS = 30
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.1, 5.0
_LONGEST_RETRY_AFTER_SECONDS = 60
_LOOP = "loop"
_PERMANENT_FAILURES = (400, 413, 415, 422)
"""These blame the body. Any other failure, even a wrong token, may be fixed at the server."""


@dataclass(frozen=True)
class ClientMetrics:
    """The counts of this process. Each event that was added is sent, dropped or waiting."""

    sent: int
    """The events that were acknowledged as durable, including the rejected ones."""
    rejected: int
    dropped: int
    retries: int
    waiting: int
    waiting_bytes: int
    trouble: str | None
    """Why the last attempt failed, until one gets through."""


@dataclass(frozen=True)
class SenderSettings:
    endpoint: Endpoint
    send_seconds: float
    max_bytes: int
    drops: bool


@dataclass
class _Batch:
    """The first `count` waiting lines, as the request that is being sent."""

    count: int
    body: bytes
    key: str
    backoff: Backoff
    may_count: bool = False
    """Whether the collector may have counted an earlier attempt."""
    retry_at: float = 0.0


class Sender:
    def __init__(self, settings: SenderSettings) -> None:
        self.is_closed = False
        self._settings, self._url = settings, settings.endpoint.url
        self._lines: list[bytes] = []
        """The lines that wait. A batch stays at their front until it is answered."""
        self._progress = SignalSafeCondition()
        self._running: dict[str, tuple[int, env.Loop]] = {}
        """The loop and its number, if one runs. It is a dict because `setdefault` is atomic."""
        self._loop_numbers = itertools.count()
        self._warnings = Warnings()
        self._trouble: str | None = None
        # Callers write these.
        self._adding = threading.RLock()
        self._added_bytes = self._dropped = self._wanted = 0
        # Only the loop writes these.
        self._is_idle = True
        self._pool: HTTPConnectionPool | None = None
        self._batch: _Batch | None = None
        self._send_at: float | None = None
        self._end_at = 0.0
        self._batch_bytes = _BATCH_BYTES
        self._answered = self._finished = self._finished_bytes = 0
        """A line counts as answered just before it leaves `_lines`, and as finished just after."""
        self._sent = self._rejected = self._refused = self._retries = 0
        self._key_prefix, self._key_numbers = env.random_bytes(16).hex(), itertools.count()

    def put(self, line: bytes) -> None:
        size_bytes = len(line) + _LINE_OVERHEAD_BYTES
        while not self._take(line, size_bytes):
            if self._settings.drops or self.is_closed or size_bytes > self._settings.max_bytes:
                cause = self._trouble or "raise max_bytes"
                return self.drop(1, "full", f"the buffer is full ({cause})")
            self._request_flush()
            self._progress.wait_for(lambda: self._has_room(size_bytes) or self.is_closed, None)
        if self._is_idle or (self._batch is None and self._is_due()):
            self._wake()
        return None

    def drop(self, count: int, topic: str, cause: str) -> None:
        with self._adding:
            self._dropped += count
        self._warnings.warn(topic, f"events for {self._url} are being dropped: {cause}")

    def flush(self, timeout: float | None) -> str | None:
        """Returns `None` once all lines so far are finished, or else why they are not."""
        wanted = self._request_flush()

        def left() -> int:
            return min(wanted, self._taken()) - self._finished

        self._progress.wait_for(lambda: left() <= 0 or self.is_closed, timeout)
        if (count := left()) <= 0:
            return None
        cause = self._trouble or "there is no answer yet"
        return f"{self._url} has not acknowledged {count:,} events: {cause}"

    def close(self) -> None:
        self.is_closed = True
        self._wake()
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
        """How many lines were ever added. It may be too high while a batch is acknowledged."""
        return len(self._lines) + self._answered

    def _waiting_bytes(self) -> int:
        return self._added_bytes - self._finished_bytes if self._lines else 0

    def _has_room(self, size_bytes: int) -> bool:
        return self._waiting_bytes() + size_bytes <= self._settings.max_bytes

    def _is_due(self) -> bool:
        enough_bytes = min(self._batch_bytes, self._settings.max_bytes // 2)
        return self._waiting_bytes() >= enough_bytes or self._wanted > self._finished

    def _request_flush(self) -> int:
        wanted = self._taken()
        self._wanted = max(self._wanted, wanted)
        self._wake()
        return wanted

    def _wake(self) -> None:
        """Wakes the loop, and first starts one if there is none."""
        running = self._running.get(_LOOP)
        if running is None and self._lines and not self.is_closed:
            running = self._start()
        if running is not None:
            running[1].wake()

    def _start(self) -> tuple[int, env.Loop] | None:
        """Several callers may get here at once. Only the loop that is registered first sends."""
        number, handled = next(self._loop_numbers), sys.exception()
        try:
            # If a signal interrupts before the loop is registered, it ends without sending.
            loop = env.start_loop("client", partial(self._step, number), _IDLE_SECONDS)
        except RuntimeError as error:
            if error.__context__ not in (None, handled):
                # A signal handler's exception broke the lock on which a thread's start waits.
                raise error.__context__ from None
            self._trouble = str(error)
            return None
        running = self._running.setdefault(_LOOP, (number, loop))
        if running[0] != number:
            loop.stop()
        return running

    def _step(self, number: int) -> float | None:
        running = self._running.get(_LOOP)
        if running is None and self._lines and not self.is_closed:
            return _IDLE_SECONDS  # The thread that started this loop may yet register it.
        if running is None or running[0] != number:
            return None
        seconds = None
        try:
            seconds = self._send_when_due()
        finally:
            if seconds is None:
                self._unregister()
        # A line that was added while the loop was ending has not started another loop.
        if seconds is None and self._lines and not self.is_closed:
            return 0 if self._running.setdefault(_LOOP, running)[0] == number else None
        return seconds

    def _unregister(self) -> None:
        if self._pool is not None:
            self._pool.close()
        self._pool, self._is_idle = None, True
        del self._running[_LOOP]

    def _send_when_due(self) -> float | None:
        """Makes at most one attempt. Returns the seconds until the next step, or `None` to end."""
        if self.is_closed:
            return None
        now = env.monotonic()
        if self._batch is None:
            # This is set before the lines are read, so that a caller who adds one wakes the loop.
            self._is_idle = True
            if not self._lines:
                return self._end_at - now if now < self._end_at else None
            self._is_idle = False
            if self._send_at is None:
                self._send_at = now + self._settings.send_seconds
            if now < self._send_at and not self._is_due():
                return self._send_at - now
            self._batch, self._send_at = self._next_batch(), None
        elif now < self._batch.retry_at:
            return self._batch.retry_at - now
        else:
            self._retries += 1
        if self._post(self._batch):
            self._batch, self._end_at = None, env.monotonic() + _IDLE_SECONDS
        return 0

    def _next_batch(self) -> _Batch:
        ends = itertools.accumulate(map(len, self._lines))
        count = sum(1 for _ in itertools.takewhile(self._batch_bytes.__ge__, ends)) or 1
        key = f"{self._key_prefix}-{next(self._key_numbers)}"
        backoff = Backoff(_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS)
        return _Batch(count, b"".join(self._lines[:count]), key, backoff)

    def _post(self, batch: _Batch) -> bool:
        """Returns False if the same batch must be sent again."""
        if self._pool is None:
            self._pool = self._settings.endpoint.pool()
        answer = self._settings.endpoint.post(self._pool, batch.body, batch.key)
        batch.may_count |= answer.may_count
        if answer.status == 413 and batch.count > 1 and not batch.may_count:
            self._batch_bytes = len(batch.body) // 2
            return True
        if answer.status == 200 or answer.status in _PERMANENT_FAILURES:
            self._acknowledge(batch.count, len(batch.body), answer)
            return True
        # Servers close idle connections, so one dropped connection is not worth a warning.
        if self._trouble or answer.status is not None or not answer.may_count:
            self._warnings.warn("retry", f"cannot send to {self._url} yet: {answer.cause}")
        self._trouble = answer.cause
        seconds = min(answer.retry_seconds, _LONGEST_RETRY_AFTER_SECONDS)
        batch.retry_at = env.monotonic() + seconds + batch.backoff.after_failure()
        return False

    def _acknowledge(self, count: int, body_bytes: int, answer: Answer) -> None:
        self._trouble = None
        if answer.status != 200:
            self._warnings.warn("refused", f"{self._url} refused events: {answer.cause}")
        elif answer.rejected:
            self._warnings.warn("rejected", f"{self._url} rejected events: {answer.cause}")
        self._answered += count
        self._sent += count * (answer.status == 200)
        self._refused += count * (answer.status != 200)
        self._rejected += answer.rejected
        self._finished_bytes += body_bytes + count * _LINE_OVERHEAD_BYTES
        del self._lines[:count]
        self._finished = self._answered
        self._progress.notify_all()
