"""Walking back along a chain from header to header, so that the store need not be listed.

The work then grows with the stretch that is walked, not with the number of versions. The headers
cannot tell the way in a chain that Java wrote or that is damaged; there a listing is needed.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import NamedTuple

from corrie.engine.blobs.header import BlobKind
from corrie.errors import BlobError
from corrie.store.errors import UnlistableError
from corrie.store.format import names, tags
from corrie.store.format.lineage import Lineage, Step, lineage_of
from corrie.store.format.names import BlobName
from corrie.store.protocols import BlobStore
from corrie.store.read.fetching import fetch_header, size_with_parts
from corrie.store.read.listing import Listing

NO_VERSION = -1


class Backlog(NamedTuple):
    """A snapshot, and the deltas that lead from it to a version."""

    snapshot: int
    snapshot_bytes: int
    steps: tuple[Step, ...]
    """Newest first."""


def stored_lineage(store: BlobStore, version: int) -> tuple[Lineage, Collection[str]] | None:
    """The lineage of a version, and the names of its optional parts."""
    with suppress(BlobError):
        header = fetch_header(store, names.header(version))
        if header is not None and (lineage := lineage_of(header, version)) is not None:
            return lineage, tags.parts_of(header.tags).keys()
    return None


def find_backlog(store: BlobStore, lineage: Lineage, parts: Collection[str]) -> Backlog | None:
    """The backlog since the newest snapshot that exists, or `None` if the headers cannot tell.

    It does not check that the deltas exist.
    """
    for base in (lineage.version, lineage.next_snapshot, lineage.snapshot):
        if base is not None and (size_bytes := size_with_parts(store, names.snapshot(base), parts)):
            steps = _steps_since(store, lineage, base)
            return None if steps is None else Backlog(base, size_bytes, steps)
    return None


def _steps_since(store: BlobStore, lineage: Lineage, base: int) -> tuple[Step, ...] | None:
    steps = list(lineage.steps)
    while steps and steps[-1].parent > base:
        found = stored_lineage(store, steps[-1].parent)
        if found is None or not found[0].steps:
            return None
        steps += found[0].steps
    since = tuple(step for step in steps if step.parent >= base)
    return since if (since[-1].parent if since else lineage.version) == base else None


def blobs_since(store: BlobStore, newest: int, after: int) -> list[BlobName]:
    """The blobs of the versions above `after` that lead to `newest`, oldest first.

    Some may be gone, or never have been finished. Optional parts are among them only if the store
    was listed, and then come before their blob.
    """
    walked, is_complete = _blobs_by_headers(store, newest, after)
    if not is_complete:
        with suppress(UnlistableError):
            return _blobs_by_listing(store, newest, after)
    return walked


def _blobs_by_headers(store: BlobStore, version: int, after: int) -> tuple[list[BlobName], bool]:
    blobs: set[BlobName] = set()
    while version > after:
        header = fetch_header(store, names.header(version))
        lineage = None if header is None else lineage_of(header, version)
        if header is None or lineage is None:
            return _in_order(blobs), False
        blobs |= {names.header(version), names.snapshot(lineage.snapshot)}
        blobs.add(names.snapshot(lineage.next_snapshot or lineage.snapshot))
        parent = lineage.steps[0].parent if lineage.steps else NO_VERSION
        if lineage.steps:
            blobs |= {names.delta(parent, version), names.reverse_delta(version, parent)}
        version = parent
    return _in_order(blobs), True


def _blobs_by_listing(store: BlobStore, newest: int, after: int) -> list[BlobName]:
    listing = Listing(store)
    # Leaves out orphans, and what is newer than the announcement.
    known = set(listing.history(newest))
    blobs = [blob for blob in listing.blobs if max(blob.versions) in known]
    new = (it for it in blobs if max(it.versions) > after or it.kind is BlobKind.SNAPSHOT)
    return _in_order(new)


def _in_order(blobs: Iterable[BlobName]) -> list[BlobName]:
    return sorted(blobs, key=lambda blob: (max(blob.versions), *names.write_order(blob)))
