"""The cycle: populate, stage, check, validate, commit, announce.

Until the store has the commit, a cycle changes nothing that a later one can see. After it, the tip
is replaced in one assignment. If anything comes between the two, such as a commit whose outcome is
unknown, the next cycle finds the head ahead of the tip and loads it afresh.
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
from corrie.producer.committed import Tip, restore
from corrie.producer.cycle_builder import Scope, Work
from corrie.producer.dry_run import AnyWriter
from corrie.producer.headers import next_header
from corrie.producer.lineages import next_lineage
from corrie.producer.minting import mint
from corrie.producer.model import Declaration, Model
from corrie.producer.reporting import CycleResult, Reporter, Stopwatch
from corrie.producer.settings import Parts, Settings
from corrie.producer.snapshots import Snapshots
from corrie.producer.spool import Stage
from corrie.producer.staged_version import Candidate
from corrie.producer.validation import broken_rules, refusal
from corrie.runtime.process import Process
from corrie.store.errors import AnnounceError
from corrie.store.format.lineage import Lineage
from corrie.store.protocols import BlobStore


class Publisher:
    """One thread at a time runs a cycle; any may read `tip` and `last_cycle`."""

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
        self.tip = restore(store, writer.head.version, declared, settings, reporter)
        self.last_cycle: CycleResult | None = None
        self._snapshots = Snapshots(store, writer, settings, reporter)
        self._merger = Merger(background=True)

    @contextmanager
    def cycle(self, scope: Scope, tags: Mapping[str, str], *, allow_empty: bool) -> Iterator[Work]:
        start_time, whole = time.time(), Stopwatch()
        self._emit(events.CycleStarted(self.tip.version, 0.0))
        work = None
        try:
            self._resume()
            work = Work(self._store, self.tip, self._settings, scope, allow_empty=allow_empty)
            watch = Stopwatch()
            yield work
            with self._settings.resources.in_use():
                change = work.finish()
                self._emit(events.Populated(self.tip.version, watch.lap(), change.counts))
                self._publish(work, change, tags, start_time)
            self._reporter.warn_once(work.warnings)
        except BaseException as error:
            if self._process.is_current:
                if work is not None:
                    work.abort()
                with suppress(StoreError):
                    self._writer.discard()  # Or else the next cycle does.
                self._emit(events.CycleEnded(self.tip.version, whole.lap(), error))
            raise
        self._emit(events.CycleEnded(self.tip.version, whole.lap(), None))

    def close(self) -> None:
        self._snapshots.wait()
        self._merger.close()

    def _resume(self) -> None:
        version = self._writer.resume().version
        if version != self.tip.version:
            # What was to be dropped is gone by now, and a type of that name may have come since.
            declared = replace(self.tip.model.declared, drop=frozenset())
            self.tip = restore(self._store, version, declared, self._settings, self._reporter)

    def _publish(self, work: Work, change: Change, tags: Mapping[str, str], start: float) -> None:
        tip = self.tip
        parts = _parts(work.model, tip, self._settings)
        # No delta can take a consumer to other schemas, or to other parts.
        needs_snapshot = work.ledger.reshaped or parts != tip.parts
        if tip.state is not None and not (
            change or needs_snapshot or work.model.roots != tip.roots
        ):
            work.abort()
            self.tip = replace(tip, model=work.model, ledger=work.ledger)
            self.last_cycle = CycleResult(tip.state.version, changed=False, counts={})
            self._emit(events.NoChange(tip.version, 0.0))
            return

        version = mint(self._settings.minter, tip.version)
        header = next_header(
            tip.state,
            version,
            work.model,
            work.names,
            parts=parts,
            schema_changed=tip.state is not None and work.ledger.reshaped,
            start_time=start,
            extra_tags=tags,
        )
        watch = Stopwatch()
        with Stage(self._settings) as stage:
            candidate = Candidate(stage, version, header, change, work.ledger, parts)
            state, lineage = self._stage(candidate, work.model, needs_snapshot)
            self._emit(events.Staged(version, watch.lap(), stage.sizes()))
            self._judge(candidate, state, watch)
            metadata = self._settings.metadata_for(state)
            self._writer.upload(stage.files)
        self._writer.commit(version, metadata)
        work.commit(state)
        self.tip = Tip(state, lineage, work.model.roots, parts, work.model, work.ledger)
        self.last_cycle = CycleResult(version, changed=True, counts=change.counts)
        if not self._settings.dry_run:
            self._emit(events.Published(version, watch.lap()))
            self._announce(version)
        # Only now, so that consumers do not wait for the producer's own housekeeping.
        state = work.ledger.state = self._merger.settle(state)
        self.tip = replace(self.tip, state=state)
        if not self._settings.dry_run:
            self._snapshots.follow(header, state, lineage, work.ledger.shards, parts)

    def _stage(
        self, candidate: Candidate, model: Model, needs_snapshot: bool
    ) -> tuple[State, Lineage]:
        tip = self.tip
        if tip.state is None:
            state = candidate.write_first()
        else:
            state = candidate.write_deltas(tip.state, tip.parts)
            if needs_snapshot:
                candidate.write_snapshot(state)
        counts = candidate.change.counts
        lineage = next_lineage(
            tip.lineage and self._snapshots.caught_up(tip.lineage),
            state,
            candidate.step,
            candidate.snapshot_bytes,
            {name: counts[name] for name in sorted(model.roots) if name in counts},
        )
        if self._snapshots.is_due(lineage):
            lineage = replace(lineage, next_snapshot=state.version)
        candidate.write_header(lineage)
        return state, lineage

    def _judge(self, candidate: Candidate, state: State, watch: Stopwatch) -> None:
        if self._settings.check_integrity:
            candidate.check(state)
            self._emit(events.IntegrityChecked(state.version, watch.lap()))
        failures = broken_rules(self._settings.validators, self.tip.state, state)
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


def _parts(model: Model, tip: Tip, settings: Settings) -> Parts:
    if settings.parts is None:
        return {part: types.intersection(model.schemas) for part, types in tip.parts.items()}
    for part, types in settings.parts.items():
        if unknown := types - model.schemas.keys():
            raise SchemaError(
                f"the part {part} names {min(unknown)}, but the types are "
                f"{', '.join(sorted(model.schemas))}; correct parts="
            )
    return settings.parts
