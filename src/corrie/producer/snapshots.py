"""Snapshots of committed versions, written in the background, one at a time.

They only spare new consumers a long run of deltas, so one that fails costs no version: a later one
takes its place. Retention follows each, because the chain can be cut only at a snapshot.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait
from dataclasses import replace
from functools import partial

from corrie.engine.base.resources import Resources
from corrie.engine.blobs.header import Header
from corrie.engine.state import State
from corrie.engine.write.blob_writing import check_snapshot
from corrie.producer import events
from corrie.producer.dry_run import AnyWriter
from corrie.producer.reporting import Reporter, Stopwatch, log
from corrie.producer.settings import Parts, Settings
from corrie.producer.staged_version import BlobSpool, stage_snapshot
from corrie.runtime import env
from corrie.store.admin.retention import AutoRetention
from corrie.store.format import names
from corrie.store.format.lineage import Lineage
from corrie.store.format.tags import counter_of
from corrie.store.protocols import BlobStore

MAX_BACKLOG_SHARE = 0.5
"""Of the last snapshot's bytes."""
MAX_BACKLOG_DELTAS = 1000
REST_FACTOR = 20
"""That count calls for a snapshot only after a rest, this many times as long as the last took."""
MAX_RESTING_DELTAS = 4000
"""It ends the rest, since a starting consumer must apply them all."""
MAX_LAG_DELTAS = 100
"""How far cycles may run ahead of a snapshot once they have also made the next one due."""
MAX_CLEANING_LAG_DELTAS = 2000
"""The same, ahead of the retention that follows it, which takes longer the more is kept."""


class Snapshots:
    def __init__(
        self, store: BlobStore, writer: AnyWriter, settings: Settings, reporter: Reporter
    ) -> None:
        self._writer = writer
        self._settings = settings
        self._reporter = reporter
        self._auto_retention = AutoRetention(store, settings.retention, log)
        self._pending: tuple[Lineage, Future[int | None]] | None = None
        self._rest_until = -math.inf

    def caught_up(self, lineage: Lineage) -> Lineage:
        """`lineage`, counted from the snapshot that was under way if that has since finished."""
        if self._pending is None or self._pending[0].version != lineage.next_snapshot:
            return replace(lineage, next_snapshot=None)
        begun, future = self._pending
        deltas = lineage.backlog_deltas - begun.backlog_deltas
        backlog_bytes = lineage.backlog_bytes - begun.backlog_bytes
        if self._is_too_far_ahead(deltas, backlog_bytes, lineage.snapshot_bytes):
            self.wait()
        if not future.done():
            return lineage
        size_bytes = None if future.cancelled() or future.exception() else future.result()
        if size_bytes is None:
            return replace(lineage, next_snapshot=None)
        return replace(
            lineage,
            snapshot=begun.version,
            snapshot_bytes=size_bytes,
            backlog_deltas=deltas,
            backlog_bytes=backlog_bytes,
            next_snapshot=None,
        )

    def is_due(self, lineage: Lineage) -> bool:
        if lineage.next_snapshot is not None or (self._pending and not self._pending[1].done()):
            return False
        if self._settings.snapshot_every is not None:
            return lineage.backlog_deltas >= self._settings.snapshot_every
        is_resting = env.monotonic() < self._rest_until
        return (
            lineage.backlog_deltas >= (MAX_RESTING_DELTAS if is_resting else MAX_BACKLOG_DELTAS)
            or lineage.backlog_bytes > MAX_BACKLOG_SHARE * lineage.snapshot_bytes
        )

    def after_commit(
        self,
        header: Header,
        state: State,
        lineage: Lineage,
        shards: Mapping[str, int],
        parts: Parts,
    ) -> None:
        """Does what a newly committed version calls for."""
        if lineage.next_snapshot == state.version:
            resources = self._settings.resources
            if lineage.backlog_deltas >= MAX_BACKLOG_DELTAS:
                # Many small versions are likely to go on, and need a core meanwhile.
                resources = replace(resources, threads=max(1, resources.thread_count // 2))
            job = partial(self._write, header, state, dict(shards), parts, resources)
            self._start(job, lineage)
        elif lineage.snapshot == state.version and lineage.steps:
            self._auto_retention.after_snapshot()
        self._auto_retention.after_version(counter_of(header.tags))

    def wait(self) -> None:
        # A cancelled future counts as done for `wait` only once an executor has taken it up.
        if self._pending is not None and not self._pending[1].cancelled():
            wait([self._pending[1]])

    def _is_too_far_ahead(self, deltas: int, backlog_bytes: int, snapshot_bytes: int) -> bool:
        """Cycles that never waited could outrun snapshots and retention, and fill the store."""
        if self._settings.snapshot_every is not None:
            return deltas + 1 >= self._settings.snapshot_every
        most_deltas = (
            MAX_CLEANING_LAG_DELTAS if self._auto_retention.is_in_long_pass else MAX_LAG_DELTAS
        )
        return deltas >= most_deltas and backlog_bytes > MAX_BACKLOG_SHARE * snapshot_bytes

    def _start(self, job: Callable[[], int | None], lineage: Lineage) -> None:
        executor = self._settings.snapshot_executor
        try:
            if executor is not None:
                future = executor.submit(job)
            else:
                future = Future()
                env.start_task("snapshot", partial(_run, job, future), is_daemon=False)
        except Exception as error:
            self._reporter.emit(events.SnapshotEnded(lineage.version, 0.0, 0, error))
        else:
            self._pending = lineage, future

    def _write(
        self,
        header: Header,
        state: State,
        shards: Mapping[str, int],
        parts: Parts,
        resources: Resources,
    ) -> int | None:
        watch = Stopwatch()
        try:
            with resources.in_use(), BlobSpool(self._settings) as spool:
                size_bytes = stage_snapshot(spool, header, state, shards, parts)
                if self._settings.check_integrity:
                    check_snapshot(spool.read(names.snapshot(state.version)), state)
                self._writer.add(spool.files)
        except Exception as error:
            self._reporter.emit(events.SnapshotEnded(state.version, watch.lap(), 0, error))
            return None
        seconds = watch.lap()
        self._rest_until = env.monotonic() + REST_FACTOR * seconds
        self._reporter.emit(events.SnapshotEnded(state.version, seconds, size_bytes, None))
        self._auto_retention.after_snapshot()
        return size_bytes


def _run(job: Callable[[], int | None], future: Future[int | None]) -> None:
    try:
        future.set_result(job())
    except BaseException as error:
        future.set_exception(error)
        raise
