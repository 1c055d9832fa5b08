"""Where a producer's events go: to the metrics, the log and the user's listeners."""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from corrie.metrics import Meter
from corrie.producer import events
from corrie.runtime import env
from corrie.runtime.callbacks import logging_errors

Listener: TypeAlias = Callable[[events.Event], object]

log = logging.getLogger("corrie.producer")

_STEPS: dict[type[events.Event], str] = {
    events.Restored: "restore",
    events.ModelReady: "model",
    events.Populated: "populate",
    events.Staged: "stage",
    events.IntegrityChecked: "check",
    events.Validated: "validate",
    events.Published: "publish",
    events.Announced: "announce",
    events.CycleEnded: "cycle",
    events.SnapshotEnded: "snapshot",
}


@dataclass(frozen=True)
class CycleResult:
    version: int
    changed: bool
    """False if the cycle found nothing to publish, and `version` is the one from before."""
    counts: Mapping[str, tuple[int, int]]
    """Records added and removed, for each type that changed. A modified one counts as both."""


class Stopwatch:
    def __init__(self) -> None:
        self._start = env.monotonic()

    def lap(self) -> float:
        """The seconds since the last lap."""
        start, self._start = self._start, env.monotonic()
        return self._start - start


class Reporter:
    def __init__(self, url: str, listeners: Sequence[Listener]) -> None:
        self.meter = Meter("producer", url)
        self.last_cycle_time: float | None = None
        self.failures = 0
        self.lag_seconds: Callable[[], float | None] = lambda: None
        self._url = url
        self._listeners = listeners
        self._warned: set[str] = set()

    def emit(self, event: events.Event) -> None:
        self._count(event)
        self._log(event)
        for listener in self._listeners:
            with logging_errors(
                log, "the listener %r failed on %s", listener, type(event).__name__
            ):
                listener(event)

    def warn_once(self, messages: Sequence[str]) -> None:
        for message in messages:
            if message not in self._warned:
                self._warned.add(message)
                log.warning("%s: %s", self._url, message)

    def _count(self, event: events.Event) -> None:
        if type(event) in _STEPS:
            self.meter.observe(_STEPS[type(event)], event.seconds)
        if isinstance(event, events.CycleEnded):
            if event.error is None:
                self.meter.succeeded()
                self.last_cycle_time, self.failures = env.time(), 0
            else:
                self.meter.failed()
                self.failures += 1

    def _log(self, event: events.Event) -> None:
        url, version = self._url, event.version
        match event:
            case events.Restored():
                log.info("%s: going on from version %s", url, version)
            case events.Announced(pin=None):
                log.info("%s: announced version %s", url, version)
            case events.Announced(pin=pin):
                held = f"consumers are pinned to {pin} until `corrie unpin`"
                log.warning("%s: committed %s, but %s", url, version, held)
            case events.CycleEnded(error=BaseException() as error):
                # Not a warning: the caller gets the error, and would see it twice.
                log.info("%s: the cycle failed: %r", url, error)
            case events.SnapshotEnded(error=BaseException() as error):
                log.error("%s: the snapshot of version %s failed: %s", url, version, error)
            case _:
                log.debug("%s: %s in %.4f s", url, type(event).__name__, event.seconds)
