"""The loop that keeps a consumer current, or tries its first load until that works.

Between steps it refers to the refresher only weakly. So a consumer that is dropped unclosed is
collected, whatever its subscribers refer to, and the loop then ends.
"""

from __future__ import annotations

import logging
import math
import weakref
from functools import partial

from corrie.consumer.refresh.compatibility import IncompatibleVersion
from corrie.consumer.refresh.refresher import Refresher
from corrie.errors import SchemaError, UsageError
from corrie.runtime import env
from corrie.runtime.backoff import Backoff

log = logging.getLogger("corrie.consumer")

_MAX_BACKOFF_SECONDS = 30.0
_MAX_BACKOFF_POLLS = 32
_FIRST_LOAD_POLL_SECONDS = 0.1


def start_following(refresher: Refresher) -> None:
    delay_seconds = 0 if refresher.held.state is None else refresher.loader.poll_seconds
    refresher.threads.start_follower(Follower(refresher).step, delay_seconds)


class Follower:
    def __init__(self, refresher: Refresher) -> None:
        self._refresher = weakref.ref(refresher)
        self._backoff: Backoff | None = None
        self._move_time: float | None = None
        """When the jitter ends, for a new version that has been seen."""
        self._last_time = -math.inf
        self._next_time = 0.0
        """Of the last step that polled, and of the next if no one waits."""

    def step(self) -> float | None:
        """Refreshes once, and returns how long to wait before the next time."""
        refresher = self._refresher()
        if refresher is None or _is_done(refresher):
            return None
        if not refresher.threads.was_only_nudged() or self._seconds_left(refresher) == 0:
            seconds = self._refresh(refresher)
            if seconds is None:
                return None
            self._last_time = env.monotonic()
            self._next_time = self._last_time + seconds
            if not refresher.demand.is_pending:
                return seconds
        return self._seconds_left(refresher)

    def _seconds_left(self, refresher: Refresher) -> float:
        is_told = refresher.loader.is_told and not refresher.config.jitter_seconds
        asked_time = refresher.demand.next_poll_time(self._last_time, is_told=is_told)
        return max(0.0, min(self._next_time, asked_time) - env.monotonic())

    def _refresh(self, refresher: Refresher) -> float | None:
        try:
            may_move = self._may_move(refresher)
            if self._move_time is not None and (left := self._move_time - env.monotonic()) > 0:
                return left
            self._move_time = None
            refresher.threads.execute(
                partial(
                    refresher.refresh,
                    refresher.config.version,
                    is_background=True,
                    may_move=may_move,
                )
            )
            self._backoff = None
        except IncompatibleVersion:
            self._backoff = None  # The store is well, and the next version may fit.
        except Exception as error:
            self._failed(refresher, error)
            if isinstance(error, SchemaError | UsageError) and refresher.held.state is None:
                refresher.waiters.end(error)  # Waiting will not correct a wrong argument.
                return None
        if _is_done(refresher):
            return None
        return self._backoff.after_failure() if self._backoff else _poll_seconds(refresher)

    def _may_move(self, refresher: Refresher) -> bool:
        """With jitter, a new version is taken only after a delay that began when it was seen."""
        jitter_seconds = refresher.config.jitter_seconds
        if not jitter_seconds or refresher.held.state is None or refresher.demand.is_pending:
            self._move_time = None
            return True
        if self._move_time is None and refresher.is_behind():
            self._move_time = env.monotonic() + env.uniform(0, jitter_seconds)
        return self._move_time is not None

    def _failed(self, refresher: Refresher, error: Exception) -> None:
        if self._backoff is None:
            poll = _poll_seconds(refresher)
            longest = min(_MAX_BACKOFF_POLLS * poll, max(poll, _MAX_BACKOFF_SECONDS))
            self._backoff = Backoff(2 * poll, longest)
        if refresher.health.error is None and not refresher.threads.closed.is_set():
            # The refresh never began, as when the executor has been shut down.
            refresher.health.failed(error)
            log.warning("cannot start a refresh of %s: %s", refresher.loader.url, error)


def _is_done(refresher: Refresher) -> bool:
    has_its_state = refresher.held.state is not None and not refresher.config.follows
    return has_its_state or refresher.threads.closed.is_set()


def _poll_seconds(refresher: Refresher) -> float:
    seconds = refresher.loader.poll_seconds
    return min(seconds, _FIRST_LOAD_POLL_SECONDS) if refresher.held.state is None else seconds
