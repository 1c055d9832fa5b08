"""One process's side of a `Client`: the lines that wait, and the thread that sends them.

- Batches go one at a time and in order, so a count of settled lines tells a flush when it is done.
- A batch keeps its bytes and its key through every attempt. It is cut up again, under new keys,
  only while no attempt can have been counted.
- The lock is never held over I/O or logging, and is reentrant, so a signal handler may add.
- The thread starts with the first line and ends when idle, so an unused client holds nothing.
"""

from __future__ import annotations

import itertools
import os
import random
import threading
from collections import deque
from contextlib import closing
from dataclasses import dataclass
from http.client import HTTPConnection

from corrie.stream.reporting import Warnings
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
        self._settings, self._url = settings, settings.endpoint.url
        self._lock = threading.RLock()
        self._changed = threading.Condition(self._lock)
        self._lines: deque[bytes] = deque()
        self._batch_bytes = _BATCH_BYTES
        self._waiting_bytes = 0
        self._queued = self._settled = self._wanted = 0
        self._sent = self._rejected = self._dropped = self._retries = 0
        self._is_running = self._is_closed = False
        self._key_prefix, self._key_numbers = os.urandom(16).hex(), itertools.count()
        self._warnings = Warnings()
        self._trouble: str | None = None

    def put(self, line: bytes) -> None:
        size_bytes = len(line) + _LINE_OVERHEAD_BYTES
        with self._lock:
            while not self._settings.drops and self._waiting_bytes and self._lacks(size_bytes):
                self._hurry()
                self._changed.wait()
            if not self._is_closed and not self._lacks(size_bytes):
                was_due, was_empty = self._is_due(), not self._lines
                self._lines.append(line)
                self._queued += 1
                self._waiting_bytes += size_bytes
                if was_empty or was_due != self._is_due():
                    self._changed.notify_all()
                if not self._is_running:
                    self._start()
                return
        self.drop(1, "full", f"the buffer is full ({self._trouble or 'raise max_bytes'})")

    def drop(self, count: int, topic: str, cause: str) -> None:
        with self._lock:
            self._dropped += count
        self._warnings.warn(topic, f"events for {self._url} are being dropped: {cause}")

    def flush(self, timeout: float | None) -> str | None:
        """What keeps it from being done, if it is not."""
        with self._lock:
            wanted = self._hurry()
            if self._lines and not self._is_running:
                self._start()
            self._changed.wait_for(lambda: self._settled >= wanted or self._is_closed, timeout)
            if (left := wanted - self._settled) <= 0:
                return None
            cause = self._trouble or "there is no answer yet"
            return f"{self._url} has not acknowledged {left:,} events: {cause}"

    def close(self) -> None:
        with self._lock:
            if not self._is_closed:
                self._is_closed = True
                self._dropped += self._queued - self._settled
                self._waiting_bytes = 0
                self._lines.clear()
                self._changed.notify_all()

    def metrics(self) -> ClientMetrics:
        with self._lock:
            return ClientMetrics(
                sent=self._sent,
                rejected=self._rejected,
                dropped=self._dropped,
                retries=self._retries,
                waiting=0 if self._is_closed else self._queued - self._settled,
                waiting_bytes=self._waiting_bytes,
                trouble=self._trouble,
            )

    def _lacks(self, size_bytes: int) -> bool:
        return self._waiting_bytes + size_bytes > self._settings.max_bytes

    def _is_due(self) -> bool:
        enough_bytes = min(self._batch_bytes, self._settings.max_bytes // 2)
        return self._waiting_bytes >= enough_bytes or self._wanted > self._settled

    def _hurry(self) -> int:
        if self._wanted != self._queued:
            self._wanted = self._queued
            self._changed.notify_all()
        return self._wanted

    def _start(self) -> None:
        self._is_running = True
        try:
            threading.Thread(target=self._run, name="corrie-client", daemon=True).start()
        except RuntimeError as error:
            self._is_running, self._trouble = False, str(error)

    def _run(self) -> None:
        with closing(self._settings.endpoint.connection()) as connection:
            while batch := self._next_batch():
                self._deliver(connection, batch)

    def _next_batch(self) -> list[bytes]:
        with self._lock:
            if self._changed.wait_for(lambda: self._lines or self._is_closed, _IDLE_SECONDS):
                pause = self._settings.send_seconds
                self._changed.wait_for(lambda: self._is_due() or self._is_closed, pause)
            batch: list[bytes] = []
            room_bytes = self._batch_bytes
            while self._lines and (not batch or len(self._lines[0]) <= room_bytes):
                batch.append(self._lines.popleft())
                room_bytes -= len(batch[-1])
            self._is_running = bool(batch)
            return batch

    def _deliver(self, connection: HTTPConnection, batch: list[bytes]) -> None:
        body, key = b"".join(batch), f"{self._key_prefix}-{next(self._key_numbers)}"
        may_count, pause = False, _FIRST_PAUSE_SECONDS
        while True:
            is_fresh = connection.sock is None
            answer = self._settings.endpoint.post(connection, body, key)
            may_count = may_count or answer.may_count
            if answer.status == 413 and len(batch) > 1 and not may_count:
                return self._put_back(batch, len(body) // 2)
            if answer.status == 200 or answer.status in _HOPELESS:
                return self._settle(batch, len(body), answer)
            self._trouble = answer.cause
            # That the other end has closed a kept connection is no news.
            if is_fresh or answer.status is not None:
                self._warnings.warn("retry", f"cannot send to {self._url} yet: {answer.cause}")
            seconds = min(answer.retry_seconds, _LONGEST_RETRY_AFTER_SECONDS)
            seconds += pause * random.uniform(0.5, 1)
            with self._lock:
                if self._changed.wait_for(lambda: self._is_closed, seconds):
                    return None
                self._retries += 1
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)

    def _put_back(self, batch: list[bytes], batch_bytes: int) -> None:
        with self._lock:
            if not self._is_closed:
                self._batch_bytes = batch_bytes
                self._lines.extendleft(reversed(batch))

    def _settle(self, batch: list[bytes], body_bytes: int, answer: Answer) -> None:
        self._trouble = None
        if answer.status != 200:
            self._warnings.warn("refused", f"{self._url} refused events: {answer.cause}")
        elif answer.rejected:
            self._warnings.warn("rejected", f"{self._url} rejected events: {answer.cause}")
        with self._lock:
            if not self._is_closed:
                self._sent += len(batch) * (answer.status == 200)
                self._dropped += len(batch) * (answer.status != 200)
                self._rejected += answer.rejected
                self._settled += len(batch)
                self._waiting_bytes -= body_bytes + len(batch) * _LINE_OVERHEAD_BYTES
                self._changed.notify_all()
