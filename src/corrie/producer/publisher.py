"""The cycle: populate, stage, check, validate, commit, announce.

Until the store has the commit, a cycle changes nothing that a later one can see. Right after it,
`Publisher.committed` is replaced in one assignment. If anything comes between the two, such as a
commit whose outcome is unknown, the next cycle finds the store's head ahead and loads that afresh.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace

from corrie.engine.merger import Merger
from corrie.engine.merging import merge_small
from corrie.engine.state import State
from corrie.engine.write.change import Change
from corrie.errors import SchemaError, StoreError, UsageError
from corrie.producer import events
from corrie.producer.committed import CommittedVersion, restore
from corrie.producer.cycle_builder import CycleBuilder, Scope
from corrie.producer.declaration import Declaration
from corrie.producer.dry_run import AnyWriter
from corrie.producer.headers import next_header
from corrie.producer.lineages import next_lineage
from corrie.producer.minting import mint
from corrie.producer.model import Model
from corrie.producer.reporting import CycleResult, Reporter, Stopwatch
from corrie.producer.settings import Parts, Settings
from corrie.producer.snapshots import Snapshots
from corrie.producer.staged_version import BlobSpool, StagedVersion
from corrie.producer.validation import broken_rules, refusal
from corrie.runtime.process import Process
from corrie.store.errors import AnnounceError
from corrie.store.format.lineage import Lineage
from corrie.store.format.position import Checkpoint
from corrie.store.protocols import BlobStore


class Publisher:
    """One thread at a time runs a cycle; any may read `committed`."""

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
        self.committed = self._restore(writer.head.version, declared)
        self._snapshots = Snapshots(store, writer, settings, reporter)
        self._merger = Merger()

    @contextmanager
    def cycle(self, scope: Scope, *, allow_empty: bool) -> Iterator[CycleBuilder]:
        """The block fills the builder and calls `publish`. If it raises, the cycle is undone."""
        watch, builder = Stopwatch(), None
        self._emit(events.CycleStarted(self.committed.version, 0.0))
        try:
            self.catch_up_with_store()
            if self.committed.state is not None and self._merger.has_result:
                # The cycle may need the memory that this frees.
                with self._settings.resources.in_use():
                    self._take_up_merges(self.committed.state)
            builder = CycleBuilder(
                self._store, self.committed, self._settings, scope, allow_empty=allow_empty
            )
            yield builder
        except BaseException as error:
            if self._process.is_current:
                if builder is not None:
                    builder.abort()
                with suppress(StoreError):
                    self._writer.discard()  # If this fails, the next cycle does it.
                self._emit(events.CycleEnded(self.committed.version, watch.lap(), error))
            raise
        self._emit(events.CycleEnded(self.committed.version, watch.lap(), None))

    def publish(
        self, builder: CycleBuilder, tags: Mapping[str, str], checkpoint: Checkpoint | None = None
    ) -> CycleResult:
        with self._settings.resources.in_use():
            before, change = self.committed, builder.finish()
            self._emit(events.Populated(before.version, builder.stopwatch.lap(), change.counts))
            model, parts = builder.model, _parts(builder.model, before, self._settings)
            is_alike = not builder.changes_schemas and (model.roots, parts) == (
                before.roots,
                before.parts,
            )
            if before.state is not None and is_alike and not change:
                result = self._skip(builder, before.state)
                if checkpoint is not None:
                    self.advance(checkpoint)
            else:
                result = self._commit(builder, change, parts, tags, checkpoint)
        self._reporter.warn_once(builder.warnings)
        return result

    @property
    def checkpoint(self) -> Checkpoint | None:
        return Checkpoint.in_metadata(self._writer.head.metadata)

    def advance(self, checkpoint: Checkpoint) -> None:
        if not self._writer.is_settled:
            self.catch_up_with_store()
        if self._writer.head.version is None:
            raise UsageError("a checkpoint belongs to a version, so publish one first")
        if checkpoint != self.checkpoint:
            self._writer.amend(checkpoint.as_metadata())

    def close(self) -> None:
        self._snapshots.wait()
        self._merger.close()

    def catch_up_with_store(self) -> None:
        before, version = self.committed, self._writer.resume().version
        if version != before.version:
            # What was to be dropped is gone by now, and a type of that name may have come since.
            declared = replace(before.model.declared, drop=frozenset())
            self.committed = replace(self._restore(version, declared), last_cycle=before.last_cycle)

    def _restore(self, version: int | None, declared: Declaration) -> CommittedVersion:
        try:
            return restore(self._store, version, declared, self._settings, self._reporter)
        except StoreError:
            # If a successor has cleaned the version away, this raises the better error.
            self._writer.resume()
            raise

    def _skip(self, builder: CycleBuilder, state: State) -> CycleResult:
        """Makes no version, but remembers any class that the input has brought."""
        builder.abort()
        result = CycleResult(state.version, changed=False, counts={})
        self.committed = replace(
            self.committed, model=builder.model, write_state=builder.write_state, last_cycle=result
        )
        self._emit(events.NoChange(state.version, 0.0))
        return result

    def _commit(
        self,
        builder: CycleBuilder,
        change: Change,
        parts: Parts,
        tags: Mapping[str, str],
        checkpoint: Checkpoint | None,
    ) -> CycleResult:
        before, model, write_state = self.committed, builder.model, builder.write_state
        version = mint(self._settings.minter, before.version)
        header = next_header(
            before.state,
            version,
            model,
            builder.names,
            parts=parts,
            schema_changed=builder.changes_schemas,
            start_time=builder.start_time,
            extra_tags=tags,
        )
        watch = Stopwatch()
        with BlobSpool(self._settings) as spool:
            staged = StagedVersion(spool, version, header, change, write_state.shards, parts)
            state, lineage = self._stage(staged, builder)
            self._emit(events.Staged(version, watch.lap(), spool.sizes()))
            self._validate(staged, state, watch)
            metadata = self._settings.metadata_for(state)
            if checkpoint is not None:
                metadata |= checkpoint.as_metadata()
            self._writer.upload(spool.files)
        self._writer.commit(version, metadata)
        builder.commit()
        result = CycleResult(version, changed=True, counts=change.counts)
        self.committed = CommittedVersion(
            state, lineage, model.roots, parts, model, write_state, result
        )
        if not self._settings.dry_run:
            self._emit(events.Published(version, watch.lap()))
            self._announce(version)
        # Merging comes after the announcement, so that consumers do not wait for it.
        state = self._take_up_merges(state)
        if not self._settings.dry_run:
            self._snapshots.after_commit(header, state, lineage, write_state.shards, parts)
        return result

    def _take_up_merges(self, state: State) -> State:
        state = merge_small(self._merger.adopt(state))
        self.committed = replace(self.committed, state=state)
        self._merger.start(state)
        return state

    def _stage(self, staged: StagedVersion, builder: CycleBuilder) -> tuple[State, Lineage]:
        before = self.committed
        if before.state is None:
            state = staged.write_first()
        else:
            state = staged.write_deltas(
                before.state, builder.delta_base, before.parts, self._settings.check_integrity
            )
            # No delta can take a consumer to other schemas, or to other parts.
            if builder.changes_schemas or staged.parts != before.parts:
                staged.write_snapshot(state)
        counts = staged.change.counts
        lineage = next_lineage(
            before.lineage and self._snapshots.caught_up(before.lineage),
            state,
            staged.step,
            staged.snapshot_bytes,
            {name: counts[name] for name in sorted(builder.model.roots) if name in counts},
        )
        if self._snapshots.is_due(lineage):
            lineage = replace(lineage, next_snapshot=state.version)
        staged.write_header(lineage)
        return state, lineage

    def _validate(self, staged: StagedVersion, state: State, watch: Stopwatch) -> None:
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
