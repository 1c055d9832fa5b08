"""The newest committed version, with all that the producer needs to make the next from it.

This is the one owner of the producer's state. A commit replaces it whole. Only its `write_state` is
mutable: a cycle's draft changes that in place, and undoes the changes if the cycle fails.
"""

from __future__ import annotations

from dataclasses import dataclass

from corrie.engine.merging import merge_all
from corrie.engine.state import State
from corrie.engine.write.write_state import WriteState
from corrie.errors import SchemaError
from corrie.producer import events
from corrie.producer.declaration import Declaration
from corrie.producer.lineages import recover_lineage, resume_lineage
from corrie.producer.model import Model, stored_roots
from corrie.producer.reporting import CycleResult, Reporter, Stopwatch
from corrie.producer.settings import Parts, Settings
from corrie.store.format.lineage import Lineage
from corrie.store.format.tags import parts_of
from corrie.store.protocols import BlobStore
from corrie.store.read.listing import Listing
from corrie.store.read.loading import load_version


@dataclass(frozen=True)
class CommittedVersion:
    state: State | None
    lineage: Lineage | None
    roots: frozenset[str]
    """As `state` was published."""
    parts: Parts
    """As `state` was published."""
    model: Model
    """What the next version will have, which after a restart may differ from what `state` has."""
    write_state: WriteState
    last_cycle: CycleResult | None = None

    @property
    def version(self) -> int | None:
        return None if self.state is None else self.state.version


def restore(
    store: BlobStore,
    version: int | None,
    declared: Declaration,
    settings: Settings,
    reporter: Reporter,
) -> CommittedVersion:
    """Loads `version` as a consumer would."""
    watch = Stopwatch()
    state = lineage = None
    parts: Parts = {}
    if version is not None:
        with settings.resources.in_use():
            state = merge_all(load_version(store, None, version))
        lineage, parts = resume_lineage(store, version), parts_of(state.tags)
        if lineage is None:
            listing = Listing(store)
            lineage = recover_lineage(store, listing, state)
            parts = parts or _unnamed_parts(listing, lineage, settings, store.url)
        reporter.emit(events.Restored(version, watch.lap()))
    model = Model.over(state, declared)
    write_state = new_write_state(model, state, settings)
    reporter.emit(events.ModelReady(version, watch.lap(), model.schemas, model.roots))
    return CommittedVersion(state, lineage, stored_roots(state), parts, model, write_state)


def new_write_state(model: Model, prior: State | None, settings: Settings) -> WriteState:
    with settings.resources.in_use():
        return WriteState(
            model.schemas,
            model.roots,
            prior,
            shards=model.shards,
            target_shard_bytes=settings.target_shard_bytes,
            fill_fewest_shards=settings.fill_fewest_shards,
        )


def _unnamed_parts(listing: Listing, lineage: Lineage, settings: Settings, url: str) -> Parts:
    """Java's tags do not say which types its parts hold, and its consumers expect the same ones."""
    found = {blob.part for blob in listing.blobs if blob.part and blob.version == lineage.version}
    if not found:
        return {}
    if settings.parts is None:
        raise SchemaError(
            f"Java wrote {url} with the optional parts {', '.join(sorted(found))}; "
            "say with parts= which types each holds"
        )
    return settings.parts
