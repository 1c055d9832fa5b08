"""How soon a consumer polls while callers wait for a version or a position.

A position may come from a forged cookie, so waiting must not be a way to load the store. The pause
between polls therefore grows in two ways: with the time that the newest caller has waited, without
limit, and with the time for which callers have been waiting in vain, up to a tenth of a second.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager

from corrie.consumer.refresh.threads import Threads
from corrie.engine.state import State
from corrie.runtime import env

_SHORTEST_PAUSE_SECONDS = 0.002
_SHORTEST_TOLD_PAUSE_SECONDS = 0.025
"""Where the follower is woken for each announcement, a poll only makes up for a lost wake-up."""
_LONGEST_SHARED_PAUSE_SECONDS = 0.1
_PAUSE_SHARE = 0.25
_QUIET_SECONDS = 1.0
"""After so long with no one waiting, earlier waits are forgotten."""


class Demand:
    def __init__(self, threads: Threads) -> None:
        self._threads = threads
        self._start_times: dict[Future[State], float] = {}
        self._in_vain_since = self._last_end_time = -math.inf

    @property
    def is_pending(self) -> bool:
        return self._newest_start_time() is not None

    @contextmanager
    def waiting_for(self, future: Future[State]) -> Iterator[None]:
        with self._threads.lock:
            now = env.monotonic()
            if not self._start_times and now > self._last_end_time + _QUIET_SECONDS:
                self._in_vain_since = now
            self._start_times[future] = now
        try:
            self._threads.nudge()
            yield
        finally:
            with self._threads.lock:
                del self._start_times[future]
                self._last_end_time = env.monotonic()
                if future.done() and not future.cancelled():
                    # The next wait, whenever it begins, counts as the first.
                    self._in_vain_since, self._last_end_time = self._last_end_time, -math.inf

    def next_poll_time(self, last_poll_time: float, *, is_told: bool) -> float:
        """Infinite if no one waits."""
        if (start_time := self._newest_start_time()) is None:
            return math.inf
        in_vain_seconds = max(0.0, last_poll_time - self._in_vain_since)
        return last_poll_time + max(
            _SHORTEST_TOLD_PAUSE_SECONDS if is_told else _SHORTEST_PAUSE_SECONDS,
            _PAUSE_SHARE * (last_poll_time - start_time),
            min(_PAUSE_SHARE * in_vain_seconds, _LONGEST_SHARED_PAUSE_SECONDS),
        )

    def _newest_start_time(self) -> float | None:
        with self._threads.lock:
            pending = (time for it, time in reversed(self._start_times.items()) if not it.done())
            return next(pending, None)
