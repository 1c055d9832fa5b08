"""The `Pipeline`: its arguments, the ways in, and its lifetime."""

from __future__ import annotations

import atexit
import os
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from itertools import chain, islice
from typing import Any, Literal, Self

from corrie.errors import CorrieError, UsageError, WaitTimeout
from corrie.runtime.durations import Duration
from corrie.schema.arrow.rows import is_arrow
from corrie.store.backends.opening import AnnouncerLike, StoreLike
from corrie.stream.ingest.worker import Workers
from corrie.stream.kernels.batches import Events
from corrie.stream.kernels.intake import EventBuffer, Intake, never_free
from corrie.stream.model.definitions import Records, Rollup
from corrie.stream.model.partials import Chunk, Receipt, SaveCondition
from corrie.stream.model.plan import Plan
from corrie.stream.pipeline_core import Service
from corrie.stream.reporting import PipelineMetrics, Warnings, logger
from corrie.stream.settings import Settings, checked_timeout
from corrie.stream.signals import SignalGuard

_STAGED_EVENTS = 8192
_EXIT_SECONDS = 30


class Pipeline(Intake):
    """Rolls events up into a database and, with `publish`, a dataset.

    Any thread may add. docs/rollups.md describes each setting. Whatever takes a lock or moves
    events runs under the `SignalGuard`.
    """

    def __init__(
        self,
        rollups: Iterable[Rollup | Records],
        *,
        database: str | os.PathLike[str],
        publish: StoreLike | None = None,
        announcer: AnnouncerLike | None = None,
        save_rows: int = 5000,
        save_every: Duration = 1.0,
        publish_every: Duration = 1.0,
        max_bytes: int = 64 << 20,
        on_full: Literal["wait", "drop"] = "wait",
        keep_versions: int | None = 300,
    ) -> None:
        self._plan = Plan(rollups)
        self._settings = Settings.of(
            save_rows, save_every, publish_every, max_bytes, on_full, keep_versions
        )
        self._staged = EventBuffer(
            self._plan.paths, _STAGED_EVENTS, self._on_filled, self._check_usable
        )
        super().__init__(self._staged)
        self._workers = Workers(self._plan)
        self._folding = threading.Lock()
        self._closing = threading.RLock()
        self._lock_holders: list[int] = []
        self._dropped = 0
        self._warnings = Warnings()
        self._failure: Exception | None = None
        self._service = Service(self._plan, self._settings, database, publish, announcer)
        self._window = self._service.window
        self._guard = SignalGuard()
        _open_pipelines.add(self)
        self._service.start(self._fold_staged, self._fail)

    def add_all(self, events: Iterable[object] | Any) -> None:
        """Takes any Arrow stream, or an iterable of dicts, objects or Arrow batches."""
        self._check_usable()
        if is_arrow(events):
            for batch in self._batches(events):
                self._check_usable()
                self._take(self._take_batch, batch)
        elif isinstance(events, dict | str | bytes) or not isinstance(events, Iterable):
            raise UsageError(
                f"add_all takes Arrow or an iterable of events, not a {type(events).__name__}; "
                "pass one event to add"
            )
        else:
            rest = iter(events)
            first = list(islice(rest, 1))
            if any(map(is_arrow, first)):
                for table in chain(first, rest):
                    self.add_all(table)
            else:
                self._staged.add_each(first)
                self._staged.add_each(rest)

    @property
    def version(self) -> int | None:
        """The newest version that it has announced or found."""
        return self._service.version

    def flush(self, timeout: Duration | None = None) -> None:
        """Returns once all that was added is durable and announced."""
        seconds = checked_timeout(timeout)
        self._check_usable()
        self._check_not_interrupting()
        self._guard.call(self._flush, seconds)

    def metrics(self) -> PipelineMetrics:
        service, (rows, size_bytes) = self._service, self._window.waiting
        return PipelineMetrics(
            **vars(service.meter.read(service.state)),
            **vars(service.saver.tally),
            dropped=self._dropped,
            waiting_rows=rows,
            waiting_bytes=size_bytes,
        )

    def close(self, timeout: Duration | None = None) -> None:
        """Flushes, and stops. What could not be saved within `timeout` is lost.

        If a signal interrupts it, saving goes on until the next `close` or the program's end.
        """
        seconds = checked_timeout(timeout)
        if self not in _open_pipelines:
            return
        self._check_not_interrupting()
        self._staged.refusal = "the pipeline is closed; open a new one"
        try:
            self._guard.call(self._flush, seconds)
        except CorrieError:
            self._stop()
            raise
        self._stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def _stop(self) -> None:
        def release() -> None:
            with self._closing:
                if self in _open_pipelines:
                    self._service.close()
                    _open_pipelines.discard(self)
                    self._guard.close()

        self._guard.call(release)
        self._guard.join()

    def _batches(self, events: Any, is_untyped: bool = False) -> Iterator[Events]:
        if is_arrow(events):
            # Imported late, since it imports pyarrow.
            from corrie.stream.ingest.arrow_events import arrow_batches

            yield from arrow_batches(events, self._plan, is_untyped)
        else:
            intake = EventBuffer(self._plan.paths)
            intake.add_each(events)
            intake.seal()
            yield from intake.filled

    def _hand_in(
        self,
        batches: Iterable[Events],
        chunk: Chunk,
        claim: SaveCondition | None = None,
        outcome: Receipt | None = None,
    ) -> None:
        with self._holding_locks(), self._workers.one() as worker:
            for batch in batches:
                worker.fold(batch, chunk.origin)
            worker.reject(chunk.unreadable, len(chunk.unreadable))
            if chunk.advance is not None:
                worker.partials.advances[chunk.advance.source] = chunk.advance
            if outcome is not None:
                outcome.describe(worker.partials)
            if not self._window.put(worker.partials, claim, outcome):
                self._check_usable()

    def _take(self, work: Callable[..., None], *arguments: object) -> None:
        """It warns in the caller's thread, which may hold the lock of a logging handler."""
        dropped = self._dropped
        self._guard.call(work, *arguments)
        if self._dropped > dropped:
            self._warnings.warn("drop", "saving cannot keep up, so events are being dropped")

    def _take_batch(self, batch: Events) -> None:
        if self._has_room():
            self._hand_in([batch], Chunk(()))
        else:
            with self._holding_locks(), self._folding:
                self._dropped += batch.count

    def _on_filled(self) -> None:
        self._take(self._take_filled)

    def _take_filled(self) -> None:
        if self._has_room():
            self._fold_filled()
            return
        with self._holding_locks(), self._folding:
            while self._staged.filled:
                rows = self._staged.filled.pop()
                self._dropped += rows.count + len(rows.non_events)

    def _fold_staged(self) -> None:
        self._staged.seal()
        self._fold_filled()

    def _fold_filled(self) -> None:
        # Under the lock, so that a flush waits for its events though another thread took them.
        with self._holding_locks(), self._folding:
            while self._staged.filled:
                self._hand_in(self._staged.filled[:1], Chunk(()))
                self._staged.recycle(self._staged.filled.pop(0))

    @contextmanager
    def _holding_locks(self) -> Iterator[None]:
        self._lock_holders.append(thread := threading.get_ident())
        try:
            yield
        finally:
            self._lock_holders.remove(thread)

    def _check_not_interrupting(self) -> None:
        """A measure or a finalizer would wait for ever for the locks that its thread holds."""
        if threading.get_ident() in self._lock_holders:
            raise UsageError(
                "flush and close cannot run in the middle of an add, as they would in a measure "
                "or a finalizer; set a flag there, and close afterwards"
            )

    def _has_room(self) -> bool:
        return self._window.wait_for_room(0 if self._settings.drops else None)

    def _flush(self, timeout: float | None) -> None:
        start, outbox = time.monotonic(), self._service.outbox

        def left() -> float | None:
            return None if timeout is None else start + timeout - time.monotonic()

        step = "save"
        with nullcontext() if outbox is None else outbox.unpaced():
            if self._failure is None and self._window.wait_for_room(left()):
                self._fold_staged()
                if self._window.wait_until_saved(left()):
                    step = "publish"
                    if outbox is None or outbox.wait_until_published(left()):
                        self._service.check_database()
                        return
        if self._failure is not None or timeout is None:
            self._check_usable()
        cause = self._service.retrier.troubles.get(step, "it is still at work")
        raise WaitTimeout(f"the pipeline did not {step} everything within {timeout} s: {cause}")

    def _fail(self, error: Exception) -> None:
        self._failure, self._staged.refusal = error, "the pipeline has stopped"

    def _check_usable(self) -> None:
        if (failure := self._failure) is not None:
            kind = type(failure) if isinstance(failure, CorrieError) else CorrieError
            cause = failure if isinstance(failure, CorrieError) else repr(failure)
            stopped = kind.__new__(kind, f"the pipeline has stopped: {cause}")
            raise stopped from failure
        if self._staged.refusal is not None:
            raise UsageError(self._staged.refusal)


_open_pipelines: weakref.WeakSet[Pipeline] = weakref.WeakSet()


@atexit.register
def _close_all() -> None:
    for pipeline in list(_open_pipelines):
        try:
            pipeline.close(_EXIT_SECONDS)
        except CorrieError as error:
            logger.error("%s", error)


def _disown_all() -> None:
    for pipeline in list(_open_pipelines):
        # Freeing its connections here could roll back the parent's transaction.
        never_free(pipeline)
        pipeline._guard.close()
        pipeline._staged.refusal = (
            f"this pipeline belongs to process {os.getppid()}, and cannot be used after a fork; "
            "open one in each process, after it has started"
        )
    _open_pipelines.clear()


os.register_at_fork(after_in_child=_disown_all)
