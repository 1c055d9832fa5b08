"""Writes the producer's heartbeat at intervals, whether or not anything is published."""

from __future__ import annotations

import os

from corrie.errors import StoreError
from corrie.producer.reporting import Reporter, log
from corrie.runtime import env
from corrie.store.format.head import stored_head
from corrie.store.format.heartbeat import Heartbeat, write_heartbeat
from corrie.store.protocols import BlobStore


class HeartbeatWriter:
    def __init__(
        self, store: BlobStore, writer: str | None, interval_seconds: float, reporter: Reporter
    ) -> None:
        self._store = store
        self._writer = writer
        self._interval_seconds = float(interval_seconds)
        self._reporter = reporter
        self._failing = False
        self._beat(stopped=False)
        self._loop = env.start_loop("heartbeat", self._step, self._interval_seconds)

    def stop(self) -> None:
        """Returns at once, without writing that the producer has stopped."""
        self._loop.stop()

    def close(self) -> None:
        self.stop()
        self._loop.join()
        self._beat(stopped=True)

    def _step(self) -> float:
        self._beat(stopped=False)
        return self._interval_seconds

    def _beat(self, *, stopped: bool) -> None:
        try:
            head = stored_head(self._store)
            # A producer that was replaced must not pass for the live one.
            if head is not None and head.writer == self._writer:
                write_heartbeat(self._store, self._heartbeat(stopped))
        except StoreError as error:
            if not self._failing:
                log.warning("the heartbeat was not written: %s", error)
            self._failing = True
        else:
            self._failing = False

    def _heartbeat(self, stopped: bool) -> Heartbeat:
        return Heartbeat(
            time=env.time(),
            interval_seconds=self._interval_seconds,
            host=os.uname().nodename,
            pid=os.getpid(),
            stopped=stopped,
            last_cycle_time=self._reporter.last_cycle_time,
            failures=self._reporter.failures,
            lag_seconds=self._reporter.lag_seconds(),
        )
