"""The chain's versions and what each one did.

The newest few are found by walking from header to header. All versions, or those that Java wrote,
need a listing.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice
from typing import NamedTuple

from corrie.engine.blobs.header import Header
from corrie.errors import UsageError
from corrie.store.backends.opening import StoreLike, open_store
from corrie.store.errors import UnlistableError
from corrie.store.format import names, tags
from corrie.store.format.head import Head, published_head
from corrie.store.format.lineage import lineage_of
from corrie.store.protocols import BlobStore
from corrie.store.read.fetching import any_header, size_with_parts
from corrie.store.read.listing import Listing


@dataclass(frozen=True)
class VersionInfo:
    version: int
    parent: int | None
    """`None` where the chain starts, was cut by retention, or is broken."""
    time: datetime | None
    """When its cycle began."""
    announced: bool
    pinned: bool
    snapshot_bytes: int | None
    delta_bytes: int | None
    changes: Mapping[str, tuple[int, int]]
    """Records added and removed, by root type; a modified one is both. Java does not say."""
    schema_changed: bool
    rollback_of: int | None
    """The older version whose content this one publishes anew."""
    tags: Mapping[str, str]
    """The user's own."""


class _StoredVersion(NamedTuple):
    version: int
    parent: int | None
    header: Header
    snapshot_bytes: int | None
    delta_bytes: int | None


def log(store: StoreLike, *, limit: int | None = None) -> list[VersionInfo]:
    """The committed versions that the store still holds, newest first."""
    if limit is not None and (type(limit) is not int or limit < 0):
        raise UsageError(f"limit= is a count of versions, not {limit!r}")
    with open_store(store) as opened:
        head, _ = published_head(opened)
        found = (
            []
            if limit is None
            else list(islice(_by_headers(opened, head), min(limit, sys.maxsize)))
        )
        if limit is None or len(found) < limit:
            try:
                listing = Listing(opened)
            except UnlistableError:
                if not found:
                    raise
                return [_describe(it, head) for it in found]  # All that the headers lead to.
            # Retention may have run meanwhile, so positions in the two need not agree.
            rest = [it for it in kept_history(listing, head) if not found or it < found[-1].version]
            wanted = rest if limit is None else rest[: limit - len(found)]
            found += [_by_listing(opened, listing, version) for version in wanted]
        return [_describe(it, head) for it in found]


def kept_history(listing: Listing, head: Head) -> list[int]:
    """The versions whose blobs are promoted and that retention keeps, newest first."""
    assert head.version is not None
    present = set(listing.versions)
    newest = head.version if head.version in present else head.parent or head.version
    return [
        version
        for version in listing.history(newest)
        if version in present and version >= (head.oldest or 0)
    ]


def newest_in_place(store: BlobStore, head: Head) -> int | None:
    """The head's version, or its parent while the head's blobs are still staged."""
    if head.staged and store.size(head.staged[-1]) is not None:
        return head.parent
    return head.version


def _by_headers(store: BlobStore, head: Head) -> Iterator[_StoredVersion]:
    """Newest first, for as long as each version has corrie's header and the delta it names."""
    version = newest_in_place(store, head)
    while version is not None and version >= (head.oldest or 0):
        header = any_header(store, version, None)
        lineage = lineage_of(header, version)
        if lineage is None:
            return
        parts, parent, delta_bytes = tags.parts_of(header.tags), None, None
        if lineage.steps:
            older = lineage.steps[0].parent
            if delta_bytes := size_with_parts(store, names.delta(older, version), parts):
                parent = older
            elif version != head.oldest:
                return
        snapshot_bytes = size_with_parts(store, names.snapshot(version), parts)
        yield _StoredVersion(version, parent, header, snapshot_bytes, delta_bytes)
        version = parent


def _by_listing(store: BlobStore, listing: Listing, version: int) -> _StoredVersion:
    parent = listing.parents.get(version)
    return _StoredVersion(
        version,
        parent,
        any_header(store, version, parent),
        listing.size_bytes(names.snapshot(version)),
        None if parent is None else listing.size_bytes(names.delta(parent, version)),
    )


def _describe(found: _StoredVersion, head: Head) -> VersionInfo:
    version, header = found.version, found.header
    lineage = lineage_of(header, version)
    # A Java producer may have copied corrie's tags from an earlier version.
    rollback_of = _number(header, tags.ROLLBACK_TAG) if lineage else None
    time = None
    with suppress(OverflowError, ValueError, OSError):
        if (start_ms := _number(header, tags.CYCLE_START_TAG)) is not None:
            time = datetime.fromtimestamp(start_ms / 1000, UTC)
    return VersionInfo(
        version=version,
        parent=found.parent,
        time=time,
        announced=version == (head.version if head.pin is None else head.pin),
        pinned=version == head.pin,
        snapshot_bytes=found.snapshot_bytes,
        delta_bytes=found.delta_bytes,
        changes={} if lineage is None else lineage.changes,
        schema_changed=header.tags.get(tags.SCHEMA_CHANGED_TAG) == "true",
        rollback_of=rollback_of,
        tags=tags.user_tags(header.tags),
    )


def _number(header: Header, tag: str) -> int | None:
    try:
        return int(header.tags[tag])
    except (KeyError, ValueError):
        return None
