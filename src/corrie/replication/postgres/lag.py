"""Measuring how far a feed is behind, and what it is waiting for."""

from __future__ import annotations

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from corrie.replication.postgres.bookmark import end_of_log, lsn_at
from corrie.replication.postgres.slot import Slot
from corrie.replication.source import Lag
from corrie.runtime import env
from corrie.store.format.position import Position

_log = logging.getLogger("corrie.replication")

_MEASURE_SECONDS = 0.5
_PAGE_BYTES = 8192
"""The log may end in a part of a record, which is not sent."""
_QUIET_WAIT_SECONDS = 10.0
_OLDEST_WRITER = """
    SELECT pid FROM pg_stat_activity WHERE backend_xid IS NOT NULL
    ORDER BY age(backend_xid) DESC LIMIT 1"""


class LagMeter:
    def __init__(self, connection: Any, slot: Slot, lag: Lag) -> None:
        self._connection, self._slot, self._lag = connection, slot, lag
        self._end_lsn = 0
        self._measured_at = -math.inf
        self._warn_at = math.inf

    def measure(self, position: Position) -> bool:
        """Asks the server twice a second at most, and says whether it did."""
        if env.monotonic() - self._measured_at < _MEASURE_SECONDS:
            return False
        state, end, lag = self._slot.state(), end_of_log(self._connection), self._lag
        self._end_lsn, self._measured_at = lsn_at(end), env.monotonic()
        lag.retained_bytes = None if state is None else state.retained_bytes
        lag.behind_bytes = self._end_lsn - lsn_at(position) if end.has_reached(position) else None
        if env.monotonic() > self._warn_at:
            row = self._connection.execute(_OLDEST_WRITER).fetchone()
            whose = f"that of the server's process {row[0]}" if row else "a prepared one"
            self._warn_at, lag.cause = math.inf, f"a copy waits for an open transaction, {whose}"
            _log.warning("%s", lag.cause)
        return True

    def idle_at(self, lsn: int) -> None:
        """No change comes, which may also be because the server is still decoding."""
        if lsn >= self._end_lsn - _PAGE_BYTES:
            self._lag.advance(env.time())

    @contextmanager
    def waiting_for_snapshot(self) -> Iterator[None]:
        self._warn_at = env.monotonic() + _QUIET_WAIT_SECONDS
        try:
            yield
        finally:
            self._warn_at, self._lag.cause = math.inf, None
