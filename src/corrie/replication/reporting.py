"""A replicator's metrics and log."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from corrie.errors import CorrieError
from corrie.metrics import Meter, Metrics
from corrie.producer import Producer
from corrie.replication.applying import UnfitChange
from corrie.replication.source import Lag, Outdated
from corrie.runtime import env
from corrie.runtime.masking import cause_of

_log = logging.getLogger("corrie.replication")

_REPEAT_SECONDS = 60.0


@dataclass(frozen=True)
class ReplicatorMetrics(Metrics):
    """A success is a checkpoint that was published. A standby has no version and no lag."""

    is_leader: bool
    error: str | None
    """Why replication is held up."""
    lag_seconds: float | None
    """How long ago the database was as the dataset is."""
    lag_bytes: int | None
    """Of the database's log, from the dataset's position to its end."""
    lag_messages: int | None
    """Of Kafka's topics, from the dataset's offsets to their ends."""
    retained_bytes: int | None
    """Of the log that the database keeps for this replicator."""


class Reporter:
    def __init__(self, url: str) -> None:
        self.url = url
        self.lag = Lag()
        self._meter = Meter("replicator", url)
        self._producer: Producer | None = None
        self._error: str | None = None
        self._logged_at = 0.0
        self._is_standby = False

    @contextmanager
    def leading(self, producer: Producer) -> Iterator[None]:
        _log.info("replicating to %s", self.url)
        self._producer, self._is_standby = producer, False
        self.lag.current_at = self.lag.current_at or env.time()
        producer.report_lag(self.lag.seconds)
        try:
            yield
        finally:
            self._producer = None

    def standing_by(self, cause: Exception) -> None:
        if not self._is_standby:
            _log.info("standing by: %s", str(cause).partition(";")[0])
        self._is_standby, self._error = True, None
        self.lag.current_at = self.lag.behind_bytes = self.lag.retained_bytes = None
        self.lag.behind_messages = None
        self._meter.recovered()

    def succeeded(self) -> None:
        self._meter.succeeded()
        if self._error is not None:
            _log.warning("replication to %s goes on", self.url)
            self._error = None

    def failed(self, error: Exception) -> None:
        """The same cause is logged once a minute."""
        cause = cause_of(error)
        if isinstance(error, Outdated | UnfitChange):  # A copy follows, and may well succeed.
            _log.info("trying again: %s", cause)
            return
        self._meter.failed()
        if cause != self._error or env.monotonic() - self._logged_at > _REPEAT_SECONDS:
            trace = None if isinstance(error, CorrieError) else error
            _log.warning("replication to %s is held up: %s", self.url, cause, exc_info=trace)
            self._logged_at = env.monotonic()
        self._error = cause

    def metrics(self) -> ReplicatorMetrics:
        producer = self._producer
        figures = vars(self._meter.read(None if producer is None else producer.state))
        return ReplicatorMetrics(
            **{**figures, "durations": {} if producer is None else producer.metrics().durations},
            is_leader=producer is not None,
            error=self._error or self.lag.cause,
            lag_seconds=self.lag.seconds(),
            lag_bytes=self.lag.behind_bytes,
            lag_messages=self.lag.behind_messages,
            retained_bytes=self.lag.retained_bytes,
        )
