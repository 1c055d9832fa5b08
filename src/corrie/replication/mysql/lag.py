"""Measuring how far a feed is behind, and noticing a log that will bring no more."""

from __future__ import annotations

import math

from corrie.replication.mysql.log import Log
from corrie.replication.mysql.places import bytes_between, end_of_log
from corrie.replication.mysql.wire import Connection
from corrie.replication.source import Lag, Outdated, Unavailable
from corrie.runtime import env

_MEASURE_SECONDS = 0.5


class LagMeter:
    def __init__(self, connection: Connection, log: Log, lag: Lag) -> None:
        self._connection, self._log, self._lag = connection, log, lag
        self._measured_at = -math.inf
        self._end, self._end_time = 0, 0.0
        """Where the log ended when it was last asked."""

    def measure(self, place: int) -> None:
        """The dataset has all before `place`. It asks the server twice a second at most."""
        if env.monotonic() - self._measured_at > _MEASURE_SECONDS:
            self._end_time, self._end = env.time(), end_of_log(self._connection).place
            self._require_same_log()
            self._lag.behind_bytes = bytes_between(self._connection, place, self._end)
            self._measured_at = env.monotonic()
        if place >= self._end:
            self._lag.advance(self._end_time)

    def _require_same_log(self) -> None:
        if self._end < self._log.place:
            raise Outdated("the binlog was reset")
        # After a failover, a new connection to the same name may reach the new primary.
        if self._connection.value("SELECT @@global.read_only") not in (0, "OFF"):
            raise Unavailable("the server has become read-only, as a replica is")
