"""The thread that keeps a consumer current, or tries its first load until that works.

Between refreshes it holds the refresher only weakly, so that a consumer which is dropped unclosed
is collected, whatever its subscribers refer to, and the thread then ends.
"""

from __future__ import annotations

import logging
import random
import threading
import weakref
from functools import partial

from corrie.consumer.refresh.compatibility import IncompatibleVersion
from corrie.consumer.refresh.refresher import Refresher
from corrie.errors import SchemaError, UsageError

log = logging.getLogger("corrie.consumer")

_MAX_BACKOFF_SECONDS = 30.0
_MAX_DOUBLINGS = 5
_FIRST_LOAD_POLL_SECONDS = 0.1
_JOIN_SECONDS = 1.0

# Its own generator: workers that all seed the global one would all pick the same delay.
_random = random.SystemRandom()


class Follower:
    def __init__(self, refresher: Refresher, version: int | None, jitter_seconds: float) -> None:
        self._refresher = weakref.ref(refresher)
        self._runtime = refresher.runtime
        self._version = version
        self._source = refresher.source
        self._jitter_seconds = jitter_seconds
        self._failures = 0
        self._is_loaded = refresher.latest.state is not None
        self.start()

    def start(self) -> None:
        self._thread = self._runtime.spawn("follower", self._run)

    def join(self) -> None:
        """Does not wait out a store call that hangs; the thread ends when that returns."""
        if self._thread is not threading.current_thread():
            self._thread.join(_JOIN_SECONDS)

    def _run(self) -> None:
        if self._is_loaded:
            self._runtime.doze(self._source.poll_seconds)
        while not self._runtime.closed.is_set() and self._attempt():
            self._runtime.doze(self._pause_seconds())

    def _attempt(self) -> bool:
        """Refreshes once, and says whether to go on."""
        refresher = self._refresher()
        if refresher is None or (refresher.latest.state and not self._runtime.follows):
            return False
        try:
            may_move = self._wait_out_jitter(refresher)
            refresh = partial(refresher.refresh, self._version, is_raised=False, may_move=may_move)
            self._runtime.execute(refresh)
            self._failures = 0
        except IncompatibleVersion:
            self._failures = 0  # The store is well, and the next version may fit.
        except Exception as error:
            self._failures += 1
            if isinstance(error, SchemaError | UsageError) and refresher.latest.state is None:
                refresher.waiters.end(error)  # Waiting will not mend an argument.
                return False
            if refresher.health.error is None and not self._runtime.closed.is_set():
                # The refresh never began, as when the executor has been shut down.
                refresher.health.failed(error)
                log.warning("cannot start a refresh of %s: %s", refresher.source.url, error)
        self._is_loaded = refresher.latest.state is not None
        return self._runtime.follows or not self._is_loaded

    def _wait_out_jitter(self, refresher: Refresher) -> bool:
        """False if there is nothing new yet: what comes now must wait out a delay of its own."""
        if not (self._jitter_seconds and self._is_loaded):
            return True
        if is_behind := refresher.is_behind():
            self._runtime.closed.wait(random_delay(self._jitter_seconds))
        return is_behind

    def _pause_seconds(self) -> float:
        poll = self._source.poll_seconds
        if not self._is_loaded:
            poll = min(poll, _FIRST_LOAD_POLL_SECONDS)
        if not self._failures:
            return poll
        doubled = poll * 2.0 ** min(self._failures, _MAX_DOUBLINGS)
        longest = min(doubled, max(poll, _MAX_BACKOFF_SECONDS))
        return longest / 2 + random_delay(longest / 2)


def random_delay(most_seconds: float) -> float:
    return _random.uniform(0, most_seconds)
