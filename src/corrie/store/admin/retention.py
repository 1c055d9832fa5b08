"""Removing old versions, beside a live producer and its consumers.

A version needs a snapshot and every delta since, so the chain is only ever cut at a snapshot, and
everything after the cut stays. The cut is written to the head before anything is deleted. So in a
race with `pin`, either the pinned version is kept or the pin is refused.

A full disk refuses that write. Room is then made by deleting headers from before the cut, which no
version needs in order to load. They are put back if a pin got in first, or the write still fails.
"""

from __future__ import annotations

import logging
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter
from typing import Any

from corrie.engine.blobs.header import BlobKind
from corrie.errors import BlobError, CorrieError, StoreError, UsageError
from corrie.runtime import env
from corrie.runtime.durations import Duration, checked_seconds
from corrie.store.backends.opening import StoreLike, open_store
from corrie.store.errors import MalformedError
from corrie.store.format import names
from corrie.store.format.announcement import read_announcement
from corrie.store.format.head import Head, change_head, published_head, read_head
from corrie.store.format.names import BlobName
from corrie.store.format.tags import counter_of
from corrie.store.protocols import BlobStore, Entry
from corrie.store.read.fetching import any_header, fetch_lineage
from corrie.store.read.listing import Listing, Pace

MANY_VERSIONS = 10_000
_MAX_HEADERS_FREED = 8192
"""They are held in memory, and each frees at least a block of the disk."""

_BUSY_SECONDS = 0.1
"""A producer is busy for so long after each version."""
_ITEMS_BETWEEN_PAUSES = 64
_PAUSE_SECONDS = 0.002
_MANY_ITEMS = 2000
"""A pass that goes through fewer neither pauses nor rests."""
_REST_FACTOR = 10
_LONGEST_REST_SECONDS = 30.0


@dataclass(frozen=True)
class Retention:
    """A version stays if either limit wants it. With neither, all do."""

    versions: int | None = None
    seconds: float | None = None

    @classmethod
    def of(cls, keep: int | None, keep_for: Duration | None) -> Retention:
        if keep is not None and (type(keep) is not int or keep < 1):
            raise UsageError(f"keep= is a count of versions, at least 1, not {keep!r}")
        return cls(keep, checked_seconds("keep_for", keep_for))

    def __bool__(self) -> bool:
        return self.versions is not None or self.seconds is not None


@dataclass(frozen=True)
class Cleaned:
    names: tuple[str, ...]
    """The files that were removed, or in a dry run would be."""
    size_bytes: int
    oldest_version: int
    """The oldest that is left."""


def clean(
    store: StoreLike,
    *,
    keep: int | None = None,
    keep_for: Duration | None = None,
    dry_run: bool = False,
) -> Cleaned:
    """Removes what the newest `keep` versions and those younger than `keep_for` do not need.

    The newest version, a pinned one and the announced one always stay. Staged blobs that earlier
    producers left behind are removed too.
    """
    retention = Retention.of(keep, keep_for)
    with open_store(store) as opened:
        return apply_retention(opened, retention, dry_run=dry_run)


def apply_retention(
    store: BlobStore, retention: Retention, *, dry_run: bool = False, pace: Pace = iter
) -> Cleaned:
    # This is listed before the head is read. A writer puts its id in the head before it stages
    # anything, so a new writer's blobs cannot be mistaken for abandoned ones.
    staged = list(store.list(names.STAGED))
    head, _ = published_head(store)
    listing = Listing(store, pace)
    cut = _oldest_to_keep(store, listing, head, retention, pace)
    blobs = [blob for blob in pace(listing.blobs) if min(blob.versions) < cut]
    abandoned = [entry for entry in staged if _is_abandoned(entry, head)]
    if dry_run:
        cut = _sparing_announced(store, listing, head, cut)
    else:
        for entry in abandoned:
            store.delete(entry.name)
        if blobs:
            headers = [blob for blob in blobs if blob.kind is BlobKind.HEADER]
            headers.sort(key=attrgetter("version"))
            record = partial(_record_cut, store, listing, head, cut, retention)
            cut = _retry_freeing_space(store, record, headers[:_MAX_HEADERS_FREED])
    old = [listing.blobs[blob] for blob in pace(blobs) if min(blob.versions) < cut]
    old.sort(key=attrgetter("name"))
    if not dry_run:
        for entry in old:
            store.delete(entry.name)
    removed = abandoned + old
    return Cleaned(
        names=tuple(entry.name for entry in removed),
        size_bytes=sum(entry.size_bytes for entry in removed),
        oldest_version=cut,
    )


def _record_cut(
    store: BlobStore, listing: Listing, planned: Head, cut: int, retention: Retention
) -> int:
    """Writes the cut into the head, moved back if a pin has come meanwhile.

    It returns the version before which blobs can go now.
    """

    def raise_oldest(head: Head) -> Head:
        nonlocal cut
        if (head.chain, head.pin) != (planned.chain, planned.pin) and head.version is not None:
            cut = min(cut, _oldest_to_keep(store, Listing(store), head, retention))
        return replace(head, oldest=max(cut, head.oldest or 0))

    recorded = change_head(store, raise_oldest).head
    store.sync(names.PRIVATE)
    return _sparing_announced(store, listing, recorded, cut)


def _sparing_announced(store: BlobStore, listing: Listing, head: Head, cut: int) -> int:
    """Moves the cut back while the announcement, which consumers follow, is behind the head."""
    try:
        announced = read_announcement(store)
    except MalformedError:
        return cut
    if announced is None or announced.chain != head.chain or announced.counter >= head.counter:
        return cut
    if announced.counter + 1 == head.counter:
        return min(cut, _base(listing, announced.version))
    return min([cut, *listing.versions])  # A pin of any of them may be about to be announced.


def _retry_freeing_space(
    store: BlobStore, record_cut: Callable[[], int], headers: Sequence[BlobName]
) -> int:
    """Calls `record_cut`, deleting twice as many of `headers` each time that it fails."""
    deleted: dict[BlobName, bytes] = {}
    tried = cut = 0
    try:
        while True:
            try:
                cut = record_cut()
                return cut
            except StoreError:
                if tried >= len(headers):
                    raise
            for header in headers[tried : 2 * tried + 4]:
                if (stream := store.open(str(header))) is not None:
                    with stream:
                        deleted[header] = stream.read()
                    store.delete(str(header))
            # Some file systems count the room as free only once the deletions are durable.
            store.sync(names.TOP)
            tried = 2 * tried + 4
    finally:
        for header, data in reversed(deleted.items()):
            if header.version >= cut:
                with suppress(StoreError), store.create(str(header)) as file:
                    file.write(data)


def _oldest_to_keep(
    store: BlobStore, listing: Listing, head: Head, retention: Retention, pace: Pace = iter
) -> int:
    """The oldest version to keep."""
    assert head.version is not None
    newest = head.version
    if newest not in listing.versions and head.parent is not None:
        # The commit's blobs are not promoted yet, so consumers hold its parent.
        newest = head.parent
    history = listing.history(newest)
    if not retention:
        return history[-1]
    wanted = history[: retention.versions or 1]
    if retention.seconds is not None:
        since = env.time() - retention.seconds
        wanted += [it for it in pace(history) if _written_at(listing, it) >= since]
    needed = [newest] if head.pin is None else [newest, head.pin]
    bases = [_base(listing, min(wanted)), *(_base(listing, version) for version in needed)]
    for version in needed:
        # A consumer that cannot list can find only the snapshot that the header names.
        with suppress(BlobError):
            lineage = fetch_lineage(store, version)
            if lineage is not None and names.snapshot(lineage.snapshot) in listing.blobs:
                bases.append(lineage.snapshot)
    return min(bases)


def _base(listing: Listing, version: int) -> int:
    base = listing.base_of(version)
    return listing.ancestry(version)[-1] if base is None else base


def _written_at(listing: Listing, version: int) -> float:
    parent = listing.parents.get(version)
    blobs = [names.header(version), names.snapshot(version)]
    if parent is not None:
        blobs.append(names.delta(parent, version))
    entries = [listing.blobs[blob] for blob in blobs if blob in listing.blobs]
    return min((entry.modified for entry in entries), default=-math.inf)


def _is_abandoned(staged: Entry, head: Head) -> bool:
    return names.writer_of(staged.name) != head.writer and staged.name not in head.staged


class AutoRetention:
    """Applies retention as a producer or a mirror adds versions to a store.

    It cleans after each snapshot, since the chain can be cut only there. With no retention set, it
    warns once when the store has many versions. Its failures are only logged, because the new
    version is already committed.

    A pass lists the store, which at many versions a second holds tens of thousands of files. So
    beside a busy producer a pass pauses often, to let go of the GIL, and is followed by a rest.
    """

    def __init__(self, store: BlobStore, retention: Retention, log: logging.Logger) -> None:
        self._store = store
        self._retention = retention
        self._log = log
        self._removed = 0
        """How many versions `clean` was last seen to have removed."""
        self._has_warned = False
        self._busy_until = self._rest_until = -math.inf
        self._items = 0
        """How many the pass under way has gone through."""

    @property
    def is_in_long_pass(self) -> bool:
        return self._items > _MANY_ITEMS

    def after_snapshot(self) -> None:
        start = env.monotonic()
        if not self._retention or start < self._rest_until:
            return
        try:
            cleaned = apply_retention(self._store, self._retention, pace=self._paced)
        except CorrieError as error:
            self._log.error("%s: old versions were not removed: %s", self._store.url, error)
        else:
            self._log.info("%s: removed %d old files", self._store.url, len(cleaned.names))
            if self.is_in_long_pass:
                end = env.monotonic()
                self._rest_until = end + min(_REST_FACTOR * (end - start), _LONGEST_REST_SECONDS)
        finally:
            self._items = 0

    def _paced(self, items: Iterable[Any]) -> Iterator[Any]:
        for item in items:
            self._items += 1
            is_time = self.is_in_long_pass and self._items % _ITEMS_BETWEEN_PAUSES == 0
            if is_time and env.monotonic() < self._busy_until:
                env.sleep(_PAUSE_SECONDS)
            yield item

    def after_version(self, counter: int) -> None:
        """`counter` is the version's position in its chain."""
        self._busy_until = env.monotonic() + _BUSY_SECONDS
        if self._retention or self._has_warned or counter - self._removed <= MANY_VERSIONS:
            return
        try:
            if (oldest := read_head(self._store).oldest) is not None:
                first = counter_of(any_header(self._store, oldest, None).tags)
                self._removed = max(first - 1, 0)
        except StoreError as error:
            self._log.debug("%s: its versions were not counted: %s", self._store.url, error)
            return
        if counter - self._removed > MANY_VERSIONS:
            self._has_warned = True
            self._log.warning(
                "%s holds more than %s versions, and nothing removes the old ones; set keep= or "
                "keep_for= (in a command, --keep or --keep-for), or run `corrie clean` regularly",
                self._store.url,
                f"{MANY_VERSIONS:,}",
            )
