"""The cycle: populate, stage, check, validate, commit, announce.

Until the store has the commit, a cycle changes nothing that a later one can see. After it, the committed
is replaced in one assignment. If anything comes between the two, such as a commit whose outcome is
unknown, the next cycle finds the head ahead of the committed and loads it afresh.
"""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace

from corrie.engine.merging import Merger
from corrie.engine.state import State
from corrie.engine.write.change import Change
from corrie.errors import SchemaError, StoreError
from corrie.producer import events
from corrie.producer.committed import CommittedVersion, restore
from corrie.producer.cycle_builder import CycleBuilder, Scope
from corrie.producer.dry_run import AnyWriter
from corrie.producer.headers import next_header
from corrie.producer.lineages import next_lineage
from corrie.producer.minting import mint
from corrie.producer.model import Declaration, Model
from corrie.producer.reporting import CycleResult, Reporter, Stopwatch
from corrie.producer.settings import Parts, Settings
from corrie.producer.snapshots import Snapshots
from corrie.producer.spool import BlobSpool
from corrie.producer.staged_version import StagedVersion
from corrie.producer.validation import broken_rules, refusal
from corrie.runtime.process import Process
from corrie.store.errors import AnnounceError
from corrie.store.format.lineage import Lineage
from corrie.store.protocols import BlobStore


class Publisher:
    """One thread at a time runs a cycle; any may read `committed` and `last_cycle`."""

    def __init__(
        self,
        store: BlobStore,
        writer: AnyWriter,
        declared: Declaration,
        settings: Settings,
        reporter: Reporter,
    ) -> None:
        self._store = store
        self._writer = writer
        self._settings = settings
        self._reporter = reporter
        self._emit = reporter.emit
        self._process = Process()
        self.committed = restore(store, writer.head.version, declared, settings, reporter)
        self.last_cycle: CycleResult | None = None
        self._snapshots = Snapshots(store, writer, settings, reporter)
        self._merger = Merger(background=True)

    @contextmanager
    def cycle(
        self, scope: Scope, tags: Mapping[str, str], *, allow_empty: bool
    ) -> Iterator[CycleBuilder]:
        start_time, whole = time.time(), Stopwatch()
        self._emit(events.CycleStarted(self.committed.version, 0.0))
        builder = None
        try:
            self._resume()
            builder = CycleBuilder(
                self._store, self.committed, self._settings, scope, allow_empty=allow_empty
            )
            watch = Stopwatch()
            yield builder
            with self._settings.resources.in_use():
                change = builder.finish()
                self._emit(events.Populated(self.committed.version, watch.lap(), change.counts))
                self._publish(builder, change, tags, start_time)
            self._reporter.warn_once(builder.warnings)
        except BaseException as error:
            if self._process.is_current:
                if builder is not None:
                    builder.abort()
                with suppress(StoreError):
                    self._writer.discard()  # Or else the next cycle does.
                self._emit(events.CycleEnded(self.committed.version, whole.lap(), error))
            raise
        self._emit(events.CycleEnded(self.committed.version, whole.lap(), None))

    def close(self) -> None:
        self._snapshots.wait()
        self._merger.close()

    def _resume(self) -> None:
        version = self._writer.resume().version
        if version != self.committed.version:
            # What was to be dropped is gone by now, and a type of that name may have come since.
            declared = replace(self.committed.model.declared, drop=frozenset())
            self.committed = restore(self._store, version, declared, self._settings, self._reporter)

    def _publish(
        self, builder: CycleBuilder, change: Change, tags: Mapping[str, str], start: float
    ) -> None:
        committed = self.committed
        parts = _parts(builder.model, committed, self._settings)
        # No delta can take a consumer to other schemas, or to other parts.
        needs_snapshot = builder.write_state.reshaped or parts != committed.parts
        if committed.state is not None and not (
            change or needs_snapshot or builder.model.roots != committed.roots
        ):
            builder.abort()
            self.committed = replace(
                committed, model=builder.model, write_state=builder.write_state
            )
            self.last_cycle = CycleResult(committed.state.version, changed=False, counts={})
            self._emit(events.NoChange(committed.version, 0.0))
            return

        version = mint(self._settings.minter, committed.version)
        header = next_header(
            committed.state,
            version,
            builder.model,
            builder.names,
            parts=parts,
            schema_changed=committed.state is not None and builder.write_state.reshaped,
            start_time=start,
            extra_tags=tags,
        )
        watch = Stopwatch()
        with BlobSpool(self._settings) as spool:
            staged = StagedVersion(spool, version, header, change, builder.write_state, parts)
            state, lineage = self._stage(staged, builder.model, needs_snapshot)
            self._emit(events.Staged(version, watch.lap(), spool.sizes()))
            self._judge(staged, state, watch)
            metadata = self._settings.metadata_for(state)
            self._writer.upload(spool.files)
        self._writer.commit(version, metadata)
        builder.commit(state)
        self.committed = CommittedVersion(
            state, lineage, builder.model.roots, parts, builder.model, builder.write_state
        )
        self.last_cycle = CycleResult(version, changed=True, counts=change.counts)
        if not self._settings.dry_run:
            self._emit(events.Published(version, watch.lap()))
            self._announce(version)
        # Only now, so that consumers do not wait for the producer's own housekeeping.
        state = builder.write_state.state = self._merger.merge_layers(state)
        self.committed = replace(self.committed, state=state)
        if not self._settings.dry_run:
            self._snapshots.follow(header, state, lineage, builder.write_state.shards, parts)

    def _stage(
        self, staged: StagedVersion, model: Model, needs_snapshot: bool
    ) -> tuple[State, Lineage]:
        committed = self.committed
        if committed.state is None:
            state = staged.write_first()
        else:
            state = staged.write_deltas(committed.state, committed.parts)
            if needs_snapshot:
                staged.write_snapshot(state)
        counts = staged.change.counts
        lineage = next_lineage(
            committed.lineage and self._snapshots.caught_up(committed.lineage),
            state,
            staged.step,
            staged.snapshot_bytes,
            {name: counts[name] for name in sorted(model.roots) if name in counts},
        )
        if self._snapshots.is_due(lineage):
            lineage = replace(lineage, next_snapshot=state.version)
        staged.write_header(lineage)
        return state, lineage

    def _judge(self, staged: StagedVersion, state: State, watch: Stopwatch) -> None:
        if self._settings.check_integrity:
            staged.check(state)
            self._emit(events.IntegrityChecked(state.version, watch.lap()))
        failures = broken_rules(self._settings.validators, self.committed.state, state)
        self._emit(events.Validated(state.version, watch.lap(), failures))
        if failures:
            raise refusal(failures)

    def _announce(self, version: int) -> None:
        watch = Stopwatch()
        try:
            self._writer.announce()
        except StoreError as cause:
            error = AnnounceError(
                f"version {version} is committed, but may not be announced: {cause}. "
                "The next cycle or start announces it"
            )
            error.version = version
            raise error from cause
        self._emit(events.Announced(version, watch.lap(), self._writer.head.pin))


def _parts(model: Model, committed: CommittedVersion, settings: Settings) -> Parts:
    if settings.parts is None:
        return {part: types.intersection(model.schemas) for part, types in committed.parts.items()}
    for part, types in settings.parts.items():
        if unknown := types - model.schemas.keys():
            raise SchemaError(
                f"the part {part} names {min(unknown)}, but the types are "
                f"{', '.join(sorted(model.schemas))}; correct parts="
            )
    return settings.parts
