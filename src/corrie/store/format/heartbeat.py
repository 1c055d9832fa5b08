"""`corrie/heartbeat`: lets consumers tell an unchanged dataset from a dead producer."""

from __future__ import annotations

from dataclasses import dataclass

from corrie.store.format import documents, names
from corrie.store.protocols import BlobStore

MISSED_BEATS = 3


@dataclass(frozen=True)
class Heartbeat:
    """Times are in seconds since the epoch, by the producer's clock."""

    time: float
    interval_seconds: float
    host: str
    pid: int
    stopped: bool = False
    """The producer was closed, as a scheduled job is between its runs."""
    last_cycle_time: float | None = None
    """When a cycle last succeeded, whether or not it changed anything."""
    failures: int = 0
    """How many cycles have failed since."""
    lag_seconds: float | None = None
    """Of a replicator: how long before `time` the database was as the dataset is."""

    def is_alive(self, now: float) -> bool:
        return not self.stopped and now - self.time <= MISSED_BEATS * self.interval_seconds

    def encode(self) -> bytes:
        fields = dict(vars(self))
        if self.lag_seconds is None:
            del fields["lag_seconds"]
        return documents.encode(fields).encode()


def read_heartbeat(store: BlobStore) -> Heartbeat | None:
    """Costs one small read. Returns `None` if the heartbeat is absent or unreadable."""
    file = store.read(names.HEARTBEAT)
    if file is None:
        return None
    try:
        fields = documents.decode(file.data)
        return Heartbeat(
            time=documents.required(fields, "time", float),
            interval_seconds=documents.required(fields, "interval_seconds", float),
            host=documents.required(fields, "host", str),
            pid=documents.required(fields, "pid", int),
            stopped=documents.required(fields, "stopped", bool),
            last_cycle_time=documents.optional(fields, "last_cycle_time", float),
            failures=documents.required(fields, "failures", int),
            lag_seconds=documents.optional(fields, "lag_seconds", float),
        )
    except ValueError:
        return None


def write_heartbeat(store: BlobStore, heartbeat: Heartbeat) -> None:
    # This is neither synced nor retried after a lost race, since the next heartbeat replaces it.
    store.swap(names.HEARTBEAT, heartbeat.encode(), store.read(names.HEARTBEAT))
