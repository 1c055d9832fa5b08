"""Whether a consumer is current, and if its data is old, why."""

from __future__ import annotations

from concurrent.futures import Future
from dataclasses import dataclass
from typing import Literal, TypeAlias

from corrie.consumer.loaders.direct import DirectLoader
from corrie.consumer.loaders.held import Held
from corrie.consumer.refresh.compatibility import Requirements
from corrie.consumer.refresh.threads import Threads
from corrie.errors import CorrieError, StoreError
from corrie.metrics import age_seconds
from corrie.runtime import env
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
    def __init__(self, threads: Threads, loader: DirectLoader, requirements: Requirements) -> None:
        self._requirements = requirements
        self._threads = threads
        self._loader = loader
        self.from_cache = False
        self.error: str | None = None
        self._failures = 0
        self._is_outage = False
        self._check_time: float | None = None
        self._heartbeat_read: Future[Heartbeat | None] | None = None

    def after_fork(self) -> None:
        self._heartbeat_read = None

    def checked(self) -> None:
        self._check_time = env.monotonic()

    def succeeded(self) -> None:
        self.error, self._failures, self._is_outage, self.from_cache = None, 0, False, False

    def failed(self, error: Exception) -> None:
        # Only the text: the error's traceback would keep half-built states alive.
        self.error = str(error) or type(error).__name__
        self._failures += 1
        self._is_outage = is_outage(error)

    def status(self, held: Held, old_versions: tuple[int, ...]) -> Status:
        state, is_closed = held.state, self._threads.closed.is_set()
        heartbeat, error, is_outage_now = None, self.error, self._is_outage
        if not is_outage_now and not is_closed:
            try:
                heartbeat = self._heartbeat()
            except (CorrieError, TimeoutError) as failure:
                error, is_outage_now = str(failure) or f"{self._loader.url} does not answer", True
        if error is None and state is not None:
            error = self._requirements.problem_with(state)
        announced, now = held.announcement, env.time()
        condition: Condition
        if is_closed:
            condition = "closed"
        elif state is None:
            condition = "loading"
        elif is_outage_now or (self.from_cache and error is None):
            condition = "unreachable"
        elif error is not None:
            condition = "failing"
        else:
            condition = "current" if announced and announced.version == state.version else "behind"
        checked = self._check_time
        return Status(
            condition=condition,
            producer=producer_condition(heartbeat, now),
            stale=condition not in ("current", "behind"),
            version=None if state is None else state.version,
            announced=None if announced is None else announced.version,
            pinned=announced is not None and announced.pinned,
            from_cache=self.from_cache,
            age_seconds=None if state is None else age_seconds(state.tags),
            seconds_since_check=None if checked is None else env.monotonic() - checked,
            seconds_since_heartbeat=None if heartbeat is None else max(0.0, now - heartbeat.time),
            consecutive_failures=self._failures,
            error=error,
            old_versions=old_versions,
        )

    def _heartbeat(self) -> Heartbeat | None:
        """Read on demand, so that a poll stays one read, and on a thread, as a store may hang."""
        with self._threads.lock:
            if self._heartbeat_read is None or self._heartbeat_read.done():
                self._heartbeat_read = self._threads.submit("status", self._loader.heartbeat)
            read = self._heartbeat_read
        return read.result(_HEARTBEAT_WAIT_SECONDS)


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
