"""A pipeline's metrics, and its rate-limited warnings."""

from __future__ import annotations

import logging
from contextlib import suppress
from dataclasses import dataclass

from corrie.errors import UsageError
from corrie.metrics import Metrics
from corrie.runtime import env

logger = logging.getLogger("corrie.stream")

_QUIET_SECONDS = 60


@dataclass(frozen=True)
class PipelineMetrics(Metrics):
    """A success is a save; a failure is a save or a publish that will be tried again."""

    events: int
    """The events that were saved, including the rejected ones."""
    rejected: int
    dropped: int
    late: int
    """Events whose bucket had expired. Each is counted once for each bucket width."""
    overflowed: int
    """Events that went to an overflow row. Each is counted once for each bucket width."""
    rows_saved: int
    waiting_rows: int
    waiting_bytes: int
    skipped: int = 0
    """Values that a measure could not use. Their events count in the other measures."""
    missed: int = 0
    """Lookups that found no record."""


@dataclass
class Tally:
    """The counters of `PipelineMetrics` that a save adds to."""

    events: int = 0
    rejected: int = 0
    skipped: int = 0
    missed: int = 0
    late: int = 0
    overflowed: int = 0
    rows_saved: int = 0

    def plus(self, other: Tally) -> Tally:
        return Tally(**{name: count + vars(other)[name] for name, count in vars(self).items()})


class Warnings:
    """Logs each topic at most once a minute."""

    def __init__(self) -> None:
        self._last: dict[str, float] = {}

    def warn(self, topic: str, message: str) -> None:
        now = env.monotonic()
        if now - self._last.get(topic, now - _QUIET_SECONDS) >= _QUIET_SECONDS - 1e-6:
            self._last[topic] = now
            _log(message)

    def resolve(self, topic: str, message: str) -> None:
        if self._last.pop(topic, None) is not None:
            _log(message)


def _log(message: str) -> None:
    # A logging handler may add to a pipeline that is closing, and the error that it gets must not
    # stop the save.
    with suppress(UsageError):
        logger.warning("%s", message)
