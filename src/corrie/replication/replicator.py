"""The `Replicator`: its arguments, its lifetime, and the loop that goes on after any failure.

There is one way to recover. Whatever fails, the connections are closed, and the next attempt starts
from the checkpoint that the store holds, just as a new process would.
"""

from __future__ import annotations

import atexit
import logging
import threading
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from functools import partial
from itertools import count
from typing import NoReturn, Self

from corrie.errors import StoreError, UsageError
from corrie.producer import Producer
from corrie.producer.settings import Compression
from corrie.replication.applying import UnfitChange, publish_next
from corrie.replication.opening import source_opener
from corrie.replication.reporting import ReplicatorMetrics, Reporter
from corrie.replication.source import (
    Context,
    Problem,
    Progress,
    Refusal,
    Source,
    Stopped,
    Unavailable,
    is_passing,
)
from corrie.replication.tables import Table, checked_tables
from corrie.replication.verifying import Mismatch, verify
from corrie.runtime import env
from corrie.runtime.backoff import Backoff
from corrie.runtime.durations import Duration
from corrie.runtime.process import Process
from corrie.store.admin.retention import Retention
from corrie.store.backends.opening import AnnouncerLike, StoreLike, open_store
from corrie.store.errors import FencedError, LockedError
from corrie.store.format.head import read_head
from corrie.store.format.position import Checkpoint

_log = logging.getLogger("corrie.replication")

_DEFAULT_RETENTION = 100, "60s"
"""A busy database makes a hundred versions a second, each of three files."""

_STANDBY_SECONDS = 0.5
_FIRST_RETRY_SECONDS = 0.05
_LONGEST_RETRY_SECONDS = 2.0
_LONGEST_COPY_RETRY_SECONDS = 60.0
"""Each attempt to get past a value that cannot be stored reads its whole table."""


class Replicator:
    """Keeps a dataset equal to a database's tables. docs/replication.md describes each setting.

    Any number of processes may run one. The first to get the store's writer lock replicates, and
    the others stand by.
    """

    def __init__(
        self,
        database: str,
        store: StoreLike,
        tables: str | Table | Iterable[str | Table],
        *,
        name: str | None = None,
        announcer: AnnouncerLike | None = None,
        compression: Compression | None = None,
        keep: int | None = None,
        keep_for: Duration | None = None,
        progress: Progress | None = None,
    ) -> None:
        self._store = store
        open_source = source_opener(database)
        with open_store(store) as opened:
            self._reporter = Reporter(opened.url)
        if not Retention.of(keep, keep_for):
            keep, keep_for = _DEFAULT_RETENTION
        self._open_producer = partial(
            Producer,
            announcer=announcer,
            compression=compression,
            keep=keep,
            keep_for=keep_for,
        )
        self._closed = threading.Event()
        self._context = Context(checked_tables(tables), progress=progress, lag=self._reporter.lag)
        self._source_with = partial(open_source, database, store_url=self._reporter.url, name=name)
        self._source = self._source_with(self._context)
        self._context.require_running = self._require_running
        self._running = threading.RLock()
        self._process = Process()
        self._has_started = False

    def run(self) -> None:
        """Replicates until `close`. It raises only for what is wrong from the start."""
        with suppress(Stopped), self._running:
            self._begin(needs_database=self._checkpoint() is None)
            self._take_turns(is_foreground=True)

    def start(self) -> Self:
        """Replicates in a background thread. It raises if the server or a table is unfit."""
        self._begin(needs_database=False)

        def work() -> None:
            with suppress(Stopped), self._running:
                self._take_turns(is_foreground=False)

        env.start_task("replicator", work)
        atexit.register(self.close)  # So that a standby need not wait for the lease to expire.
        return self

    def close(self) -> None:
        """Waits for a commit under way, and hands over to a standby. It drops nothing."""
        self._closed.set()
        atexit.unregister(self.close)
        if self._process.is_current:
            with self._running:
                pass

    def add_table(self, table: str | Table) -> None:
        """It is copied while the others wait, and is in the same versions from then on."""
        tables = checked_tables([*self._context.tables, table])
        _require_fit(self._source_with(Context(tables[-1:])).check(self._checkpoint()))
        self._context.tables = tables

    def check(self) -> list[Problem]:
        """What the server, the role or the tables lack. It changes nothing."""
        with open_store(self._store) as store:
            head = read_head(store)
        checkpoint = Checkpoint.in_metadata(head.metadata)
        problems = self._apart().check(checkpoint)
        if head.version is not None and checkpoint is None:
            message = "another producer wrote the store, and the tables will replace its types"
            problems.append(Problem(message, "give another store, if that is not meant", False))
        return problems

    def verify(self) -> list[Mismatch]:
        """Copies the tables into memory, and compares them with the dataset at the same moment."""
        self._require_tables()
        return verify(self._apart(), self._store)

    def drop(self) -> list[str]:
        """Removes what it made in the database, and names each thing. The dataset stays."""
        checkpoint = self._checkpoint()
        with open_store(self._store) as store, ExitStack() as stack:
            if checkpoint is not None:  # A replicator that is held up would make them again.
                if (lease := store.lock()) is None:
                    raise LockedError(f"a replicator is writing to {store.url}; stop it first")
                stack.callback(lease.release)
            return self._apart().drop(checkpoint)

    def metrics(self) -> ReplicatorMetrics:
        return self._reporter.metrics()

    def __enter__(self) -> Self:
        return self if self._has_started else self.start()

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Replicator of {self._source.url} to {self._reporter.url}>"

    def _begin(self, *, needs_database: bool) -> None:
        if self._has_started:
            raise UsageError("a replicator runs only once; make a new one")
        self._require_tables()
        try:
            problems = self.check()
            if any(it.is_fatal for it in problems) and (checkpoint := self._checkpoint()):
                self._source.withdraw_unfit(checkpoint)
                problems = self.check()
        except (Unavailable, StoreError):
            if needs_database:
                raise
            problems = []  # The first attempt reports it.
        _require_fit(problems)
        for problem in problems:
            _log.warning("%s: %s", self._source.url, problem)
        self._has_started = True

    def _take_turns(self, *, is_foreground: bool) -> None:
        backoff = Backoff(_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS)
        with open_store(self._store) as store:
            for attempt in count():
                self._require_running()
                try:
                    with self._open_producer(store) as producer, self._reporter.leading(producer):
                        self._lead(producer, is_foreground)
                except LockedError as error:
                    self._reporter.standing_by(error)
                    self._closed.wait(_STANDBY_SECONDS)
                except Stopped:
                    raise
                except Exception as error:
                    may_pass = isinstance(error, FencedError) or (attempt and is_passing(error))
                    if is_foreground and not may_pass:
                        raise
                    self._reporter.failed(error)
                    self._closed.wait(backoff.after_failure())

    def _lead(self, producer: Producer, is_foreground: bool) -> NoReturn:
        to_copy: set[str] = set()
        backoff = Backoff(_FIRST_RETRY_SECONDS, _LONGEST_COPY_RETRY_SECONDS)
        while True:
            try:
                # With an old checkpoint, a replaced writer would drop its successor's slot.
                with self._source.follow(producer.confirm_checkpoint(), to_copy) as feed:
                    while True:
                        self._require_running()
                        feed.wait()
                        publish_next(feed, producer)
                        to_copy.clear()
                        # Until then, whatever the last attempt failed on may still lie ahead.
                        if feed.has_caught_up:
                            backoff.reset()
                            self._reporter.succeeded()
            except (Stopped, FencedError):
                raise
            except Exception as error:
                if is_foreground and producer.checkpoint is None and not is_passing(error):
                    raise
                if isinstance(error, UnfitChange):
                    to_copy.add(error.type_name)
                self._reporter.failed(error)
                is_cheap = is_passing(error) or isinstance(error, Refusal)
                seconds = backoff.after_failure()
                self._closed.wait(min(seconds, _LONGEST_RETRY_SECONDS) if is_cheap else seconds)
                self._require_running()

    def _require_tables(self) -> None:
        if not self._context.tables:
            raise UsageError("there are no tables to replicate; name at least one")

    def _require_running(self) -> None:
        if self._closed.is_set():
            raise Stopped

    def _apart(self) -> Source:
        """For calls from other threads, and after `close`."""
        return self._source_with(Context(self._context.tables, progress=self._context.progress))

    def _checkpoint(self) -> Checkpoint | None:
        with open_store(self._store) as store:
            return Checkpoint.in_metadata(read_head(store).metadata)


def _require_fit(problems: list[Problem]) -> None:
    if fatal := [it for it in problems if it.is_fatal]:
        raise Refusal(fatal)
