"""Turns the steps of a refresh into events, log lines and metrics."""

from __future__ import annotations

import logging
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeAlias

from corrie.engine.state import State
from corrie.errors import BlobError, CorrieError
from corrie.metrics import Meter
from corrie.runtime import env
from corrie.runtime.callbacks import logging_errors
from corrie.store.format.names import BlobName
from corrie.store.read.loading import Observer
from corrie.store.read.plan import Plan

if TYPE_CHECKING:
    from corrie.consumer.events import Event

log = logging.getLogger("corrie.consumer")

Listener: TypeAlias = Callable[["Event"], object]


class Reporter(Observer):
    """One refresh at a time reports. Any thread may replace `listeners`."""

    def __init__(self, url: str, listeners: tuple[Listener, ...]) -> None:
        self.listeners = listeners
        self.meter = Meter("consumer", url)
        self._url = url
        self._held: int | None = None
        self._target: int | None = None
        self._start = 0.0
        self._last_failure: str | None = None

    def checking(self, held: State | None) -> None:
        self._held, self._target = None if held is None else held.version, None

    def unchanged(self) -> None:
        self.meter.recovered()
        if self._last_failure is not None:
            self._last_failure = None
            log.info("%s answers again", self._url)

    def started(self, target: int) -> None:
        self._target, self._start = target, env.monotonic()
        self._emit("RefreshStarted")

    def planned(self, plan: Plan) -> None:
        if self.listeners:
            self._emit("Planned", tuple(map(str, plan.blobs)), plan.size_bytes)

    def fetched(self, blob: BlobName, seconds: float) -> None:
        self.meter.observe("fetch", seconds)
        self._emit("BlobFetched", str(blob), seconds)

    def applied(self, blob: BlobName, seconds: float) -> None:
        self.meter.observe(str(blob.kind), seconds)
        self._emit("BlobApplied", str(blob), str(blob.kind), blob.version, seconds)

    def rejected(self, blob: BlobName, error: BlobError) -> None:
        self._emit("BlobRejected", str(blob), error)

    def count_success(self) -> float:
        """Apart from `succeeded`, so that whoever sees the new state finds it counted."""
        seconds = env.monotonic() - self._start
        self.meter.observe("refresh", seconds)
        self.meter.succeeded()
        self._last_failure = None
        return seconds

    def succeeded(self, state: State, seconds: float) -> None:
        log.info("%s is at version %d, after %.3f s", self._url, state.version, seconds)
        self._emit("RefreshSucceeded", state, seconds)

    def failed(self, error: Exception, *, is_raised: bool) -> None:
        """An error that the caller gets, or that has not changed, is not worth a warning."""
        self.meter.failed()
        is_new = not is_raised and str(error) != self._last_failure
        self._last_failure = str(error)
        log.log(
            logging.WARNING if is_new else logging.DEBUG,
            "cannot %s, and will try again: %s",
            "load" if self._held is None else "refresh",
            str(error) or type(error).__name__,
            exc_info=None if isinstance(error, CorrieError) else error,
        )
        self._emit("RefreshFailed", error)

    def _emit(self, kind: str, *fields: object) -> None:
        if listeners := self.listeners:
            from corrie.consumer import events

            event = getattr(events, kind)(self._held, self._target, *fields)
            for listener in listeners:
                with logging_errors(log, "the listener %r failed on %s", listener, kind):
                    listener(event)
