"""The core of a pipeline, which moves events through its stages and owns all of them.

    add ─► EventBuffer ─► Worker ─► Window ─► Saver ─► RollupPublisher
           ╰────── callers' threads ──────╯   save loop   publish loop

Applications call `Pipeline`, and sources `SourcePort`. Both check arguments and call methods here,
which any thread may call. Whatever takes a lock or moves events runs under the `SignalGuard`.

A loop retries a transient error, such as a locked database or a store that is down, for as long as
it takes. Any other error stops the pipeline, and is raised to the next caller that adds or flushes.
"""

from __future__ import annotations

import atexit
import math
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from contextlib import ExitStack, closing, contextmanager, nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from corrie.engine.base.working_ahead import map_ahead
from corrie.errors import CorrieError, StoreError, UsageError, WaitTimeout
from corrie.metrics import Meter
from corrie.runtime import env
from corrie.runtime.backoff import Backoff
from corrie.schema.arrow.rows import is_arrow
from corrie.store.backends.opening import AnnouncerLike, StoreLike
from corrie.stream.databases.opening import open_database
from corrie.stream.databases.protocols import Locked, Queued, Unavailable
from corrie.stream.ingest.window import Window, WindowBuffer
from corrie.stream.ingest.worker import Worker, joiner_of
from corrie.stream.kernels.batches import Events
from corrie.stream.kernels.intake import EventBuffer, never_free
from corrie.stream.model.buckets import now_micros
from corrie.stream.model.partials import Chunk, Partials, Receipt, SaveCondition
from corrie.stream.model.plan import Plan
from corrie.stream.reporting import PipelineMetrics, Warnings, logger
from corrie.stream.saving.saver import Saved, Saver
from corrie.stream.settings import Settings
from corrie.stream.signals import SignalGuard

if TYPE_CHECKING:
    from corrie.stream.publishing.publisher import RollupPublisher

T = TypeVar("T")

_BUFFERED_EVENTS = 8192
_EXIT_SECONDS = 30
_OPEN_SECONDS = 45
"""How long opening waits for a locked database. It outlasts PostgreSQL's default lease."""
_FIRST_RETRY_SECONDS = 0.05
_LONGEST_RETRY_SECONDS = 2.0
_LONGEST_GATHERING_SECONDS = 0.02


class PipelineCore:
    def __init__(
        self,
        plan: Plan,
        settings: Settings,
        resources: ExitStack,
        database: str | os.PathLike[str],
        store: StoreLike | None,
        announcer: AnnouncerLike | None,
    ) -> None:
        """It takes over `resources`, and closes them when it stops."""
        self.plan, self.settings, self.location = plan, settings, database
        self.event_buffer = EventBuffer(
            plan.paths, _BUFFERED_EVENTS, self._on_filled, self.check_usable, plan.decimal_paths
        )
        self._event_buffer_lock = threading.Lock()
        self._idle_workers: list[Worker] = []
        self._joiner = joiner_of(plan)
        self._threads_holding_locks: list[int] = []
        self._dropped = 0
        self._window = Window(
            plan.parts, settings.save_rows, settings.max_bytes, partial(self._wake, "save")
        )
        self._saving: WindowBuffer | None = None
        self._publisher: RollupPublisher | None = None
        self._loops: dict[str, env.Loop] = {}
        self._backoffs: dict[str, Backoff] = {}
        self._retry_at: dict[str, float] = {}
        self.troubles: dict[str, Exception] = {}
        """The last error of each loop that is retrying, by the loop's name."""
        self._failure: Exception | None = None
        self._is_stopping = False
        self._close_lock = threading.RLock()
        self._warnings = Warnings()
        with ExitStack() as stack:
            self._database = stack.enter_context(closing(open_database(database)))
            self._meter = Meter("pipeline", self._database.name)
            self.saver = Saver(plan, self._database)
            opened = self._open_tables()
            if store is not None and self.saver.specs:
                # This import is late because it loads pyarrow, which is slow.
                from corrie.stream.publishing.publisher import RollupPublisher

                connection = stack.enter_context(closing(open_database(database)))
                self._publisher = RollupPublisher(
                    self.saver, connection, store, announcer, settings
                )
                stack.callback(self._publisher.close)
                self._publisher.put(opened)
            self._resources = resources.pop_all()
            self._resources.push(stack.pop_all())
        self._guard = SignalGuard()
        _open_cores.add(self)
        if self._publisher is not None:
            step = partial(self._publisher.step, partial(self._attempt, "publish"))
            self._start_loop("publish", step, 0)
        self._gather_until = math.inf
        self._save_at = env.monotonic() + settings.save_seconds
        self._start_loop("save", self._save_step, settings.save_seconds)

    # Taking events.

    def add_arrow(self, data: object) -> None:
        batches, at_hand = self.batches(data), iter(list[Events]())
        # The next batch of a stream may be long in coming, but that of a table is at hand.
        if isinstance(data, Sized):
            joiner = self._joiner
            batches = at_hand = batches if joiner is None else map_ahead(joiner.join, batches)
        for batch in batches:
            self.check_usable()
            self._run_and_warn_of_drops(self._add_or_drop, batch, at_hand)

    def add_chunk(self, chunk: Chunk) -> None:
        self._aggregate(self.batches(chunk.events, chunk.is_untyped), chunk)

    def submit(self, work: Chunk | Partials, condition: SaveCondition | None) -> Receipt:
        return self._guard.call(self._submit, work, condition)

    def wait_for_room(self, timeout: float | None) -> bool:
        has_room = self._guard.call(self._window.wait_for_room, timeout)
        self.check_usable()
        return has_room

    @contextmanager
    def worker(self) -> Iterator[Worker]:
        """Lends a worker. After an exception it is discarded, with whatever it had aggregated."""
        try:
            worker = self._idle_workers.pop()
        except IndexError:
            worker = Worker(self.plan)
        yield worker
        worker.partials.clear()
        self._idle_workers.append(worker)

    def _submit(self, work: Chunk | Partials, condition: SaveCondition | None) -> Receipt:
        self.check_usable()
        receipt = Receipt()
        if isinstance(work, Chunk):
            self._aggregate(self.batches(work.events, work.is_untyped), work, condition, receipt)
        else:
            self._put(work, condition, receipt)
        return receipt

    def batches(self, events: Any, is_untyped: bool = False) -> Iterator[Events]:
        if isinstance(events, Events):
            yield events
        elif is_arrow(events):
            # This import is late because it loads pyarrow, which is slow.
            from corrie.stream.ingest.arrow_events import arrow_batches

            yield from arrow_batches(events, self.plan, is_untyped)
        else:
            buffer = EventBuffer(self.plan.paths, decimal_paths=self.plan.decimal_paths)
            buffer.add_each(events)
            buffer.seal()
            yield from buffer.filled

    def _aggregate(
        self,
        batches: Iterable[Events],
        chunk: Chunk,
        condition: SaveCondition | None = None,
        receipt: Receipt | None = None,
    ) -> None:
        """Aggregates the batches in the calling thread, and puts their partials in the window."""
        with self._holding_locks(), self.worker() as worker:
            worker.fold_chunk(chunk, batches)
            self._put(worker.partials, condition, receipt)

    def _put(
        self, partials: Partials, condition: SaveCondition | None, receipt: Receipt | None
    ) -> None:
        if receipt is not None:
            receipt.describe(partials)
        if not self._window.put(partials, condition, receipt):
            self.check_usable()

    def _on_filled(self) -> None:
        self._run_and_warn_of_drops(self._add_or_drop_filled)

    def _run_and_warn_of_drops(self, work: Callable[..., None], *arguments: object) -> None:
        # The caller may hold a logging handler's lock, so only its own thread can safely log.
        dropped = self._dropped
        self._guard.call(work, *arguments)
        if self._dropped > dropped:
            self._warnings.warn("drop", "saving cannot keep up, so events are being dropped")

    def _add_or_drop(self, batch: Events, at_hand: Iterator[Events]) -> None:
        if not self._has_room():
            with self._holding_locks(), self._event_buffer_lock:
                self._dropped += batch.count
            return
        with self._holding_locks(), self.worker() as worker:
            worker.fold(batch)
            worker.fold_until_due(at_hand, self.settings)
            self._put(worker.partials, None, None)

    def _add_or_drop_filled(self) -> None:
        if self._has_room():
            self._aggregate_filled()
            return
        with self._holding_locks(), self._event_buffer_lock:
            while self.event_buffer.filled:
                rows = self.event_buffer.filled.pop()
                self._dropped += rows.count + len(rows.non_events)

    def _aggregate_buffered(self) -> None:
        self.event_buffer.seal()
        self._aggregate_filled()

    def _aggregate_filled(self) -> None:
        # The lock makes a flush wait for its events even if another thread is aggregating them.
        with self._holding_locks(), self._event_buffer_lock:
            while self.event_buffer.filled:
                self._aggregate(self.event_buffer.filled[:1], Chunk(()))
                self.event_buffer.recycle(self.event_buffer.filled.pop(0))

    def _has_room(self) -> bool:
        return self._window.wait_for_room(0 if self.settings.drops else None)

    @contextmanager
    def _holding_locks(self) -> Iterator[None]:
        self._threads_holding_locks.append(thread := threading.get_ident())
        try:
            yield
        finally:
            self._threads_holding_locks.remove(thread)

    # The save loop and the publish loop.

    def _start_loop(self, name: str, step: env.Step, delay_seconds: float) -> None:
        self._backoffs[name] = Backoff(_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS)
        self._loops[name] = env.start_loop(name, partial(self._run_step, name, step), delay_seconds)

    def _wake(self, name: str) -> None:
        self._loops[name].wake()

    def _run_step(self, name: str, step: env.Step) -> float | None:
        if self._is_stopping:
            return None
        # A wake-up must not cut a backoff short.
        if (now := env.monotonic()) < self._retry_at.get(name, now):
            return self._retry_at[name] - now
        try:
            return step()
        except Exception as error:
            if not self._is_stopping:
                self._fail(error)
            return None

    def _save_step(self) -> float:
        # The timer waits while a save is retried, or it would fill the window past its limit.
        if self._saving is None:
            if (now := env.monotonic()) >= self._save_at:
                self._save_at = now + self.settings.save_seconds
                self._aggregate_buffered()
                self._follow_clock()
                self._window.switch()
            if now >= self._gather_until:
                self._gather_until = math.inf
                self._window.stop_gathering()
            self._saving = self._window.draining()
            if self._saving is None:
                return min(self._save_at, self._gather_until) - now
        start = env.monotonic()
        if (saved := self._attempt("save", partial(self.saver.save, self._saving))) is not None:
            self._meter.succeeded()
            if self._publisher is not None:
                self._publisher.put(saved)
                self._wake("publish")
            self._saving = None
            self._window.release()
            now = env.monotonic()
            self._gather_until = now + min(now - start, _LONGEST_GATHERING_SECONDS)
        return 0

    def _follow_clock(self) -> None:
        if now_micros() >= self.saver.due_micros:
            self._window.put(Partials(self.plan.parts), None, Receipt())

    def _attempt(self, name: str, work: Callable[[], T]) -> T | None:
        """Returns `None` after a transient error, having set when the loop tries again."""
        try:
            with self._meter.timing(name):
                result = work()
        except Queued:
            return None
        except (Unavailable, StoreError) as error:
            self.troubles[name] = error
            self._meter.failed()
            self._warnings.warn(name, f"cannot {name} ({error}); nothing is lost, trying again")
            self._retry_at[name] = env.monotonic() + self._backoffs[name].after_failure()
            return None
        self._backoffs[name].reset()
        self.troubles.pop(name, None)
        if not self.troubles:
            self._meter.recovered()
        self._warnings.resolve(name, f"able to {name} again")
        return result

    def _open_tables(self) -> Saved:
        deadline = env.monotonic() + _OPEN_SECONDS
        backoff = Backoff(_FIRST_RETRY_SECONDS, 2 * _FIRST_RETRY_SECONDS)
        while True:
            try:
                return self.saver.open()
            except Locked:
                if env.monotonic() > deadline:
                    raise
                env.sleep(backoff.after_failure())

    # What callers ask and wait for.

    @property
    def version(self) -> int | None:
        return None if self._publisher is None else self._publisher.published.version

    def metrics(self) -> PipelineMetrics:
        state = None if self._publisher is None else self._publisher.published.state
        rows, size_bytes = self._window.waiting
        return PipelineMetrics(
            **vars(self._meter.read(state)),
            **vars(self.saver.tally),
            dropped=self._dropped,
            waiting_rows=rows,
            waiting_bytes=size_bytes,
        )

    def acquire(self, sources: Sequence[str]) -> dict[str, tuple[int, str | None]]:
        # The saver's connection belongs to the save loop, and this runs in a source's thread.
        with closing(open_database(self.location)) as database, database.transaction() as it:
            return {source: it.raise_epoch(source) for source in sources}

    def save_now(self, timeout: float | None) -> bool:
        return self._guard.call(self._window.wait_until_saved, timeout)

    def flush(self, timeout: float | None) -> None:
        self.check_usable()
        self._check_not_inside_add()
        self._guard.call(self._flush, timeout)

    def check_usable(self) -> None:
        """Raises if the pipeline has failed, is closed, or was inherited through a fork."""
        if (failure := self._failure) is not None:
            kind = type(failure) if isinstance(failure, CorrieError) else CorrieError
            cause = failure if isinstance(failure, CorrieError) else repr(failure)
            stopped = kind.__new__(kind, f"the pipeline has stopped: {cause}")
            raise stopped from failure
        if self.event_buffer.refusal is not None:
            raise UsageError(self.event_buffer.refusal)

    def _check_not_inside_add(self) -> None:
        """A flush in a measure or a finalizer would wait for the locks that its thread holds."""
        if threading.get_ident() in self._threads_holding_locks:
            raise UsageError(
                "flush and close cannot run in the middle of an add, as they would in a measure "
                "or a finalizer; set a flag there, and close afterwards"
            )

    def _flush(self, timeout: float | None) -> None:
        start, publisher = env.monotonic(), self._publisher

        def left() -> float | None:
            return None if timeout is None else start + timeout - env.monotonic()

        stage = "save"
        with nullcontext() if publisher is None else publisher.unpaced():
            if publisher is not None:
                self._wake("publish")
            if self._failure is None and self._window.wait_for_room(left()):
                self._aggregate_buffered()
                self._follow_clock()
                if self._window.wait_until_saved(left()):
                    stage = "publish"
                    if publisher is None or publisher.wait_until_published(left()):
                        self._database.check_in_place()
                        return
        if self._failure is not None or timeout is None:
            self.check_usable()
        cause = self.troubles.get(stage, "it is still at work")
        raise WaitTimeout(f"the pipeline did not {stage} everything within {timeout} s: {cause}")

    # Stopping.

    def close(self, timeout: float | None) -> None:
        if self not in _open_cores:
            return
        self._check_not_inside_add()
        self.event_buffer.refusal = "the pipeline is closed; open a new one"
        # Only an error of the pipeline's own stops it. After a signal's exception, saving goes on.
        try:
            self._guard.call(self._flush, timeout)
        except CorrieError:
            self._stop()
            raise
        self._stop()

    def disown(self) -> None:
        """Makes the copy in a forked child refuse all use."""
        # Freeing its connections here could roll back the parent's transaction.
        never_free(self)
        self._guard.close()
        self.event_buffer.refusal = (
            f"this pipeline belongs to process {os.getppid()}, and cannot be used after a fork; "
            "open one in each process, after it has started"
        )

    def _fail(self, error: Exception) -> None:
        logger.debug("the pipeline has stopped", exc_info=error)
        self._failure, self.event_buffer.refusal = error, "the pipeline has stopped"
        self._stop_loops_and_waiters()
        self._window.fail_receipts(CorrieError(f"the pipeline has stopped: {error}"))

    def _stop(self) -> None:
        self._guard.call(self._release_resources)
        self._guard.join()

    def _release_resources(self) -> None:
        with self._close_lock:
            if self in _open_cores:
                self._stop_loops_and_waiters()
                for loop in self._loops.values():
                    loop.join()
                error = CorrieError("the pipeline was closed before it could save")
                self._window.fail_receipts(error)
                self._resources.close()
                _open_cores.discard(self)
                self._guard.close()

    def _stop_loops_and_waiters(self) -> None:
        self._is_stopping = True
        for loop in list(self._loops.values()):
            loop.stop()
        self._window.close()
        if self._publisher is not None:
            self._publisher.end_waiting()


_open_cores: set[PipelineCore] = set()


@atexit.register
def _close_all() -> None:
    for core in list(_open_cores):
        try:
            core.close(_EXIT_SECONDS)
        except CorrieError as error:
            logger.error("%s", error)


def _disown_all() -> None:
    for core in list(_open_cores):
        core.disown()
    _open_cores.clear()


os.register_at_fork(after_in_child=_disown_all)
