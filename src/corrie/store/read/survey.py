"""Which blobs make up a chain, or its newest stretch.

corrie's chains are walked from header to header, so the work follows what is new and takes no
listing. Java's, and those that have lost a header, are listed.
"""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress

from corrie.engine.blobs.header import BlobKind
from corrie.store.errors import UnlistableError
from corrie.store.format import names
from corrie.store.format.lineage import lineage_of
from corrie.store.format.names import BlobName
from corrie.store.protocols import BlobStore
from corrie.store.read.fetching import fetch_header
from corrie.store.read.listing import Listing

NO_VERSION = -1


def survey(store: BlobStore, newest: int, after: int) -> list[BlobName]:
    """The blobs of the versions above `after` that lead to `newest`, oldest first.

    Some may be gone, or never have been finished. Optional parts are among them only if the store
    was listed, and then come before their blob.
    """
    walked, is_complete = _walk(store, newest, after)
    if not is_complete:
        with suppress(UnlistableError):
            return _list(store, newest, after)
    return walked


def _walk(store: BlobStore, version: int, after: int) -> tuple[list[BlobName], bool]:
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


def _list(store: BlobStore, newest: int, after: int) -> list[BlobName]:
    listing = Listing(store)
    # Leaves out orphans, and what is newer than the announcement.
    known = set(listing.history(newest))
    blobs = [blob for blob in listing.blobs if max(blob.versions) in known]
    new = (it for it in blobs if max(it.versions) > after or it.kind is BlobKind.SNAPSHOT)
    return _in_order(new)


def _in_order(blobs: Iterable[BlobName]) -> list[BlobName]:
    return sorted(blobs, key=lambda blob: (max(blob.versions), *names.arrival_order(blob)))
