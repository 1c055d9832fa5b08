"""Whether a consumer is current, and if its data is old, why."""

from __future__ import annotations

import time
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Literal, TypeAlias

from corrie.consumer.loaders.direct import Source
from corrie.consumer.refresh.compatibility import Requirements
from corrie.consumer.refresh.threads import Runtime
from corrie.engine.state import State
from corrie.errors import CorrieError, StoreError
from corrie.metrics import age_seconds
from corrie.store.errors import VersionError
from corrie.store.format.heartbeat import Heartbeat

Condition: TypeAlias = Literal["loading", "current", "behind", "failing", "unreachable", "closed"]
ProducerCondition: TypeAlias = Literal["alive", "failing", "stopped", "silent", "unknown"]

_HEARTBEAT_WAIT_SECONDS = 1.0


@dataclass(frozen=True)
class Status:
    condition: Condition
    producer: ProducerCondition
    stale: bool
    """There may be a newer version that this consumer could not get."""
    version: int | None
    announced: int | None
    pinned: bool
    from_cache: bool
    """The state came from the local cache, and the store has not confirmed it."""
    age_seconds: float | None
    """Since the version held was published."""
    seconds_since_check: float | None
    """Since the store last said which version is announced."""
    seconds_since_heartbeat: float | None
    consecutive_failures: int
    error: str | None
    old_versions: tuple[int, ...]
    """Replaced versions that something still keeps in memory."""


class Health:
    def __init__(self, runtime: Runtime, source: Source, requirements: Requirements) -> None:
        self._requirements = requirements
        self._runtime = runtime
        self._source = source
        self.from_cache = False
        self.error: str | None = None
        self._failures = 0
        self._is_outage = False
        self._check_time: float | None = None
        self._probe: Future[Heartbeat | None] | None = None

    def after_fork(self) -> None:
        self._probe = None

    def checked(self) -> None:
        self._check_time = time.monotonic()

    def succeeded(self) -> None:
        self.error, self._failures, self._is_outage, self.from_cache = None, 0, False, False

    def failed(self, error: Exception) -> None:
        # Only the text: the error's traceback would keep half-built states alive.
        self.error = str(error) or type(error).__name__
        self._failures += 1
        self._is_outage = is_outage(error)

    def status(self, state: State | None, old_versions: tuple[int, ...]) -> Status:
        is_closed = self._runtime.closed.is_set()
        heartbeat, error, is_out = None, self.error, self._is_outage
        if not is_out and not is_closed:
            try:
                heartbeat = self._heartbeat()
            except (CorrieError, TimeoutError) as failure:
                error, is_out = str(failure) or f"{self._source.url} does not answer", True
        if error is None and state is not None:
            error = self._requirements.problem_with(state)
        news, now = self._source.announcement, time.time()
        condition: Condition
        if is_closed:
            condition = "closed"
        elif state is None:
            condition = "loading"
        elif is_out or (self.from_cache and error is None):
            condition = "unreachable"
        elif error is not None:
            condition = "failing"
        else:
            condition = "current" if news and news.version == state.version else "behind"
        checked = self._check_time
        return Status(
            condition=condition,
            producer=producer_condition(heartbeat, now),
            stale=condition not in ("current", "behind"),
            version=None if state is None else state.version,
            announced=None if news is None else news.version,
            pinned=news is not None and news.pinned,
            from_cache=self.from_cache,
            age_seconds=None if state is None else age_seconds(state.tags),
            seconds_since_check=None if checked is None else time.monotonic() - checked,
            seconds_since_heartbeat=None if heartbeat is None else max(0.0, now - heartbeat.time),
            consecutive_failures=self._failures,
            error=error,
            old_versions=old_versions,
        )

    def _heartbeat(self) -> Heartbeat | None:
        """Read on demand, so that a poll stays one read; and aside, as a store may hang."""
        with self._runtime.lock:
            if self._probe is None or self._probe.done():
                self._probe = self._runtime.submit("status", self._source.heartbeat)
            probe = self._probe
        return probe.result(_HEARTBEAT_WAIT_SECONDS)


def is_outage(error: BaseException) -> bool:
    return isinstance(error, StoreError) and not isinstance(error, VersionError)


def producer_condition(heartbeat: Heartbeat | None, now: float) -> ProducerCondition:
    if heartbeat is None:
        return "unknown"
    if heartbeat.stopped:
        return "stopped"
    if not heartbeat.is_alive(now):
        return "silent"
    return "failing" if heartbeat.failures else "alive"
