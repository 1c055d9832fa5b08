"""The thread that leaves the producer's heartbeat, whether or not anything is published."""

from __future__ import annotations

import os
import threading
import time

from corrie.errors import StoreError
from corrie.producer.reporting import Reporter, log
from corrie.store.format.head import stored_head
from corrie.store.format.heartbeat import Heartbeat, write_heartbeat
from corrie.store.protocols import BlobStore


class HeartbeatThread:
    def __init__(
        self, store: BlobStore, writer: str | None, interval_seconds: float, reporter: Reporter
    ) -> None:
        self._store = store
        self._writer = writer
        self._interval_seconds = float(interval_seconds)
        self._reporter = reporter
        self._failing = False
        self._stop = threading.Event()
        self._beat(stopped=False)
        self._thread = threading.Thread(target=self._run, name="corrie-heartbeat", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        """Returns at once, and leaves no last beat."""
        self._stop.set()

    def close(self) -> None:
        self.stop()
        self._thread.join()
        self._beat(stopped=True)

    def _run(self) -> None:
        while not self._stop.wait(self._interval_seconds):
            self._beat(stopped=False)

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
            time=time.time(),
            interval_seconds=self._interval_seconds,
            host=os.uname().nodename,
            pid=os.getpid(),
            stopped=stopped,
            last_cycle_time=self._reporter.last_cycle_time,
            failures=self._reporter.failures,
        )
