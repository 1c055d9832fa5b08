"""The `Producer`: its arguments, its lifetime, and the ways to start a cycle."""

from __future__ import annotations

import math
import os
import weakref
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from types import MappingProxyType
from typing import Any, Self, TypeVar

from corrie.engine.state import State
from corrie.errors import UsageError
from corrie.metrics import Metrics
from corrie.producer.cycle_builder import CycleBuilder, Scope
from corrie.producer.cycles import Cycle, CycleHandle, CycleLock, InputGuard, Update
from corrie.producer.declaration import Declaration, SchemasLike
from corrie.producer.dry_run import AnyWriter, DryRunWriter
from corrie.producer.headers import checked_tags
from corrie.producer.heartbeat import HeartbeatWriter
from corrie.producer.inputs import Input
from corrie.producer.minting import Minter, timestamp_version
from corrie.producer.publisher import Publisher
from corrie.producer.reporting import CycleResult, Listener, Reporter
from corrie.producer.settings import (
    Compression,
    Metadata,
    Settings,
    TypeLike,
    checked_parts,
    is_count,
)
from corrie.producer.spilling import producer_resources
from corrie.producer.validation import Validator
from corrie.runtime.arguments import checked_callbacks, checked_version
from corrie.runtime.durations import Duration, checked_seconds
from corrie.runtime.process import Process
from corrie.store.admin.pinning import require_version
from corrie.store.admin.retention import Retention
from corrie.store.backends.opening import AnnouncerLike, StoreLike, open_announcers, open_store
from corrie.store.format.head import read_head
from corrie.store.format.position import Checkpoint
from corrie.store.format.tags import ROLLBACK_TAG
from corrie.store.read.loading import load_version
from corrie.store.write.writer import Writer

Handle = TypeVar("Handle", bound=CycleHandle)


class Producer:
    """The one writer of a dataset. It goes on from whatever the store holds.

    `types` are the root types, as classes or by name. Without any, the stored schemas serve, and
    input can bring new types. docs/producer-reference.md describes each setting. Any thread may
    start a cycle; cycles run one after another.
    """

    def __init__(
        self,
        store: StoreLike,
        *types: TypeLike,
        schemas: SchemasLike | None = None,
        drop: TypeLike | Iterable[TypeLike] = (),
        validators: Iterable[Validator] = (),
        listeners: Iterable[Listener] = (),
        announcer: AnnouncerLike | None = None,
        wait: Duration | bool = False,
        dry_run: bool = False,
        keep: int | None = None,
        keep_for: Duration | None = None,
        snapshot_every: int | None = None,
        snapshot_executor: Executor | None = None,
        compression: Compression | None = None,
        staging: str | os.PathLike[str] | None = None,
        parts: Mapping[str, Collection[TypeLike]] | None = None,
        target_shard_bytes: int | None = None,
        fill_fewest_shards: bool = False,
        minter: Minter = timestamp_version,
        metadata: Metadata = MappingProxyType({}),
        check_integrity: bool = True,
        heartbeat: Duration | None = 10.0,
        threads: int | None = None,
    ) -> None:
        declared = Declaration.of(types, schemas, drop)
        listeners = checked_callbacks(listeners, "listener")
        heartbeat = checked_seconds("heartbeat", heartbeat)
        settings = Settings(
            validators=checked_callbacks(validators, "validator"),
            check_integrity=check_integrity,
            staging=staging,
            compression=compression,
            snapshot_every=snapshot_every,
            snapshot_executor=snapshot_executor,
            target_shard_bytes=target_shard_bytes,
            fill_fewest_shards=fill_fewest_shards,
            minter=minter,
            metadata=metadata,
            parts=checked_parts(parts),
            retention=Retention.of(keep, keep_for),
            heartbeat_seconds=heartbeat,
            wait_seconds=math.inf if wait is True else checked_seconds("wait", wait or 0) or 0,
            dry_run=dry_run,
            resources=producer_resources(threads, staging),
        )
        self._lock = CycleLock()
        with ExitStack() as stack:
            self._store = stack.enter_context(open_store(store))
            self._reporter = Reporter(self._store.url, listeners)
            announcers = open_announcers(self._store, announcer)
            for channel in announcers:
                stack.callback(channel.close)
            writer: AnyWriter
            if dry_run:
                writer = DryRunWriter(self._store)
            else:
                writer = Writer(self._store, announcers, settings.wait_seconds)
            stack.callback(writer.close)
            on_abandon = [writer.release]
            if heartbeat is not None and not dry_run:
                heartbeats = HeartbeatWriter(
                    self._store, writer.head.writer, heartbeat, self._reporter
                )
                stack.callback(heartbeats.close)
                on_abandon.append(heartbeats.stop)
            self._publisher = Publisher(self._store, writer, declared, settings, self._reporter)
            stack.callback(self._publisher.close)
            self._resources = stack.pop_all()
        # A producer that is dropped unclosed must not keep the writer's lease for ever.
        weakref.finalize(self, _abandon, self._lock.process, on_abandon)

    @property
    def version(self) -> int | None:
        """The newest committed version, which under a pin is not the announced one."""
        return self._publisher.committed.version

    @property
    def state(self) -> State | None:
        return self._publisher.committed.state

    @property
    def last_cycle(self) -> CycleResult | None:
        """The result of the last cycle that committed or found no change."""
        return self._publisher.committed.last_cycle

    @property
    def checkpoint(self) -> Checkpoint | None:
        """Internal. That of the committed version, as far as this producer knows."""
        return self._publisher.checkpoint

    def confirm_checkpoint(self) -> Checkpoint | None:
        """Internal. Asks the store, and so raises `FencedError` if this is no longer its writer."""
        with self._lock.take():
            self._publisher.catch_up_with_store()
            return self._publisher.checkpoint

    def advance(self, checkpoint: Checkpoint) -> None:
        """Internal. Gives the committed version another checkpoint, and announces that."""
        with self._lock.take():
            self._publisher.advance(checkpoint)

    def report_lag(self, lag_seconds: Callable[[], float | None]) -> None:
        """Internal. Each heartbeat from now on says what this returns."""
        self._reporter.lag_seconds = lag_seconds

    def metrics(self) -> Metrics:
        return self._reporter.meter.read(self.state)

    def publish(
        self,
        records: Iterable[object] | Any,
        *,
        type: TypeLike | None = None,
        key: str | Sequence[str] | None = None,
        tags: Mapping[str, str] | None = None,
        allow_empty: bool = False,
        alter: bool = False,
    ) -> int:
        """Publishes objects, dicts or Arrow as all of one root type, and returns the version.

        `type` names the type where the input cannot, and `key` gives a new type its primary key.
        With `alter`, the input's fields become the type's. A `State` is published whole.
        """
        if isinstance(records, State):
            if (type, key, alter) != (None, None, False):
                raise UsageError("a state brings its own types; leave out type=, key= and alter=")
            copy = partial(CycleBuilder.copy_from, old=records)
            return self._run(Scope.ALL_TYPES, copy, checked_tags(tags), allow_empty).version
        given = Input(records, type, key, alter)
        return self._run(
            Scope.ONE_TYPE, lambda builder: builder.add(given), checked_tags(tags), allow_empty
        ).version

    def cycle(
        self, *, tags: Mapping[str, str] | None = None, allow_empty: bool = False
    ) -> AbstractContextManager[Cycle]:
        """A block that is given all of every root type, and publishes as it ends."""
        return self._block(Cycle, Scope.ALL_TYPES, checked_tags(tags), allow_empty)

    def update(self, *, tags: Mapping[str, str] | None = None) -> AbstractContextManager[Update]:
        """A block that is given only what changed, and costs only as much."""
        return self._block(Update, Scope.CHANGES, checked_tags(tags), allow_empty=True)

    def rollback(self, version: int, *, tags: Mapping[str, str] | None = None) -> int:
        """Publishes an older version's content anew, and returns the new version."""
        version = checked_version(version)

        def populate(builder: CycleBuilder) -> None:
            require_version(self._store, read_head(self._store), version)
            builder.copy_from(load_version(self._store, None, version))

        all_tags = {**checked_tags(tags), ROLLBACK_TAG: str(version)}
        return self._run(Scope.ALL_TYPES, populate, all_tags, True).version

    def compact(self, *, step_records: int = 10_000) -> int:
        """Closes ordinal holes, moving at most `step_records` a version; returns the last one."""
        if not is_count(step_records):
            raise UsageError(f"step_records= takes a count from 1 up, not {step_records!r}")
        if self.state is None:
            raise UsageError("there is nothing to compact before the first version")
        while True:
            result = self._run(
                Scope.CHANGES, lambda builder: builder.compact(step_records), {}, True
            )
            if not result.changed:
                return result.version

    def close(self) -> None:
        """Waits for a cycle or snapshot under way, and releases the writer's lease."""
        if self._lock.process.is_current:
            with self._lock.take(even_if_closed=True):
                self._lock.closed = True
                self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Producer of {self._store.url} at version {self.version}>"

    def _run(
        self,
        scope: Scope,
        fill: Callable[[CycleBuilder], object],
        tags: Mapping[str, str],
        allow_empty: bool,
    ) -> CycleResult:
        with self._lock.take(), self._publisher.cycle(scope, allow_empty=allow_empty) as builder:
            fill(builder)
            return self._publisher.publish(builder, tags)

    @contextmanager
    def _block(
        self, kind: type[Handle], scope: Scope, tags: Mapping[str, str], allow_empty: bool
    ) -> Iterator[Handle]:
        with self._lock.take(), self._publisher.cycle(scope, allow_empty=allow_empty) as builder:
            with InputGuard(builder) as guard:
                yield (handle := kind(guard, builder.prior))
            handle.version = self._publisher.publish(builder, tags, handle.checkpoint).version


def _abandon(process: Process, steps: Sequence[Callable[[], None]]) -> None:
    if process.is_current:
        for step in steps:
            step()
