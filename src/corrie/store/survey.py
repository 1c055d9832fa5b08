"""Which blobs make up a chain, or its newest stretch.

corrie's chains are walked from header to header, so the work follows what is new and takes no
listing. Java's, and those that have lost a header, are listed.
"""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from corrie.engine.blobs.header import BlobKind
from corrie.store import names, tags
from corrie.store.errors import UnlistableError
from corrie.store.fetching import fetch_header
from corrie.store.lineage import lineage_of
from corrie.store.listing import Listing
from corrie.store.names import BlobName
from corrie.store.protocols import BlobStore

NO_VERSION = -1


class Survey(NamedTuple):
    versions: list[int]
    """Newest first."""
    blobs: list[BlobName]
    """Oldest first, and parts before their blob. Some may be gone, or never have been finished."""


def survey(store: BlobStore, newest: int, after: int) -> Survey:
    """The versions above `after` that lead to `newest`."""
    walked, is_complete = _walk(store, newest, after)
    if not is_complete:
        with suppress(UnlistableError):
            return _list(store, newest, after)
    return walked


def _walk(store: BlobStore, version: int, after: int) -> tuple[Survey, bool]:
    versions: list[int] = []
    blobs: set[BlobName] = set()
    while version > after:
        header = fetch_header(store, names.header(version))
        lineage = None if header is None else lineage_of(header, version)
        if header is None or lineage is None:
            return Survey(versions, _in_order(blobs)), False
        versions.append(version)
        whole = [
            names.snapshot(it)
            for it in (lineage.snapshot, lineage.next_snapshot or lineage.snapshot)
        ]
        parent = lineage.steps[0].parent if lineage.steps else NO_VERSION
        if lineage.steps:
            whole += [names.delta(parent, version), names.reverse_delta(version, parent)]
        parts = (None, *tags.parts_of(header.tags))
        blobs.update([names.header(version)], (it.of_part(part) for it in whole for part in parts))
        version = parent
    return Survey(versions, _in_order(blobs)), True


def _list(store: BlobStore, newest: int, after: int) -> Survey:
    listing = Listing(store)
    history = listing.history(newest)
    # Leaves out orphans, and what is newer than the announcement.
    known = set(history)
    blobs = [blob for blob in listing.blobs if max(blob.versions) in known]
    new = (it for it in blobs if max(it.versions) > after or it.kind is BlobKind.SNAPSHOT)
    return Survey([version for version in history if version > after], _in_order(new))


def _in_order(blobs: Iterable[BlobName]) -> list[BlobName]:
    return sorted(blobs, key=lambda blob: (max(blob.versions), *names.arrival_order(blob)))
