"""The lineage that a producer starts from, and keeping it up to date from version to version."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise

from corrie.engine.state import State
from corrie.errors import StoreError
from corrie.store.format import names
from corrie.store.format.lineage import MAX_STEPS, Lineage, Step
from corrie.store.protocols import BlobStore
from corrie.store.read.ancestry import Backlog, find_backlog, stored_lineage
from corrie.store.read.listing import Listing

# A tag holds at most 65,535 bytes, and JSON may spell a character with twelve.
_MAX_NAME_CHARS = 2000


def next_lineage(
    prior: Lineage | None,
    state: State,
    step: Step | None,
    snapshot_bytes: int | None,
    changes: Mapping[str, tuple[int, int]],
) -> Lineage:
    """`snapshot_bytes` is given for a version that is committed with its snapshot."""
    version = state.version
    steps = () if prior is None or step is None else (step, *prior.steps[: MAX_STEPS - 1])
    if sum(len(name) + 4 for name in changes) > _MAX_NAME_CHARS:
        changes = {}
    if snapshot_bytes is not None:
        return Lineage(
            version, state.state_tag, steps, version, snapshot_bytes, 0, 0, version, None, changes
        )
    assert prior is not None and step is not None
    return Lineage(
        version=version,
        state_tag=state.state_tag,
        steps=steps,
        snapshot=prior.snapshot,
        snapshot_bytes=prior.snapshot_bytes,
        backlog_deltas=prior.backlog_deltas + 1,
        backlog_bytes=prior.backlog_bytes + step.delta_bytes,
        schemas_since=prior.schemas_since,
        next_snapshot=prior.next_snapshot,
        changes=changes,
    )


def resume_lineage(store: BlobStore, version: int) -> Lineage | None:
    """The lineage in the version's header, counted from any snapshot that has finished since."""
    found = stored_lineage(store, version)
    backlog = found and find_backlog(store, *found)
    return None if found is None or backlog is None else _counted_from(backlog, found[0])


def recover_lineage(store: BlobStore, listing: Listing, state: State) -> Lineage:
    """From the listing, where Java wrote the version or a header is lost."""
    base = listing.base_of(state.version)
    if base is None:
        raise StoreError(f"no snapshot and deltas in {store.url} lead to version {state.version}")
    steps = []
    for version, parent in pairwise(listing.ancestry(state.version)):
        delta_bytes = listing.size_bytes(names.delta(parent, version))
        if delta_bytes is None:
            break
        reverse_bytes = listing.size_bytes(names.reverse_delta(version, parent))
        steps.append(Step(parent, delta_bytes, reverse_bytes or 0))
    backlog = [step for step in steps if step.parent >= base]
    written = stored_lineage(store, state.version)
    return Lineage(
        version=state.version,
        state_tag=state.state_tag,
        steps=tuple(steps[:MAX_STEPS]),
        snapshot=base,
        snapshot_bytes=listing.size_bytes(names.snapshot(base)) or 0,
        backlog_deltas=len(backlog),
        backlog_bytes=sum(step.delta_bytes for step in backlog),
        schemas_since=base if written is None else min(written[0].schemas_since, base),
    )


def _counted_from(backlog: Backlog, lineage: Lineage) -> Lineage:
    return replace(
        lineage,
        snapshot=backlog.snapshot,
        snapshot_bytes=backlog.snapshot_bytes,
        backlog_deltas=len(backlog.steps),
        backlog_bytes=sum(step.delta_bytes for step in backlog.steps),
        next_snapshot=None,
    )
