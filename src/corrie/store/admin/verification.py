"""Checking every blob of a store, and that together they make one chain.

It goes from the oldest version to the newest, and holds two states at a time. After a damaged blob
it starts again from the next snapshot, and still reads the blobs in between.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from corrie.engine.blobs.blob import Blob
from corrie.engine.merging import merge_all
from corrie.engine.state import SchemaChanged, State
from corrie.engine.write.blob_writing import check_snapshot
from corrie.errors import BlobError
from corrie.store.backends.opening import StoreLike, open_store
from corrie.store.errors import VanishedError
from corrie.store.format import names, tags
from corrie.store.format.announcement import read_announcement
from corrie.store.format.head import Head, published_head, read_head
from corrie.store.format.names import BlobName
from corrie.store.protocols import BlobStore
from corrie.store.read.fetching import fetch_blob, fetch_header
from corrie.store.read.listing import Listing
from corrie.store.read.versions import kept_history, newest_in_place


@dataclass
class Report:
    problems: list[str] = field(default_factory=list)
    """What is damaged or missing."""
    notes: list[str] = field(default_factory=list)
    """What is worth knowing, such as a pin or the orphans of a failed Java cycle."""
    versions: int = 0
    blobs: int = 0

    @property
    def ok(self) -> bool:
        return not self.problems


def verify(store: StoreLike) -> Report:
    """Reads the whole store, and changes nothing. An outage raises; damage is reported."""
    with open_store(store) as opened:
        head, _ = published_head(opened)
        verifier = _Verifier(opened, head)
        for version in reversed(kept_history(verifier.listing, head)):
            if version <= verifier.newest:
                verifier.check_unless_removed(version)
        verifier.check_announcement_and_orphans()
        return verifier.report


class _Verifier:
    def __init__(self, store: BlobStore, head: Head) -> None:
        self.store = store
        self.head = head
        self.newest = newest_in_place(store, head) or 0
        """A commit's blobs appear one by one, and the listing may have only some of them."""
        self.report = Report()
        self.state: State | None = None
        self.loaded: set[int] = set()
        self._list()

    def check_unless_removed(self, version: int) -> None:
        """Retention may go on meanwhile. It records its cut before it deletes anything."""
        while version >= self.oldest:
            try:
                self._check_version(version)
                return
            except VanishedError:
                before = self.oldest
                self._list()
                if self.oldest == before:
                    raise

    def _list(self) -> None:
        self.listing = Listing(self.store)
        # This is read second, since a cut may have overlapped the listing.
        self.oldest = read_head(self.store).oldest or 0

    def _check_version(self, version: int) -> None:
        parent = self.listing.parents.get(version)
        state = None
        if parent is not None and parent >= self.oldest:
            state = self._check_deltas(parent, version)
        elif self.report.versions and version != self.oldest:
            self.report.notes.append(f"no delta leads to {version}, so it takes a snapshot")
        if snapshot := self._read(names.snapshot(version)):
            with self._error_context(names.snapshot(version)):
                if state is None:
                    state = State.load(snapshot, version)
                elif snapshot.header.destination_tag != state.state_tag:
                    raise BlobError("its state tag is not the one that the deltas give")
                else:
                    check_snapshot(snapshot, state)
        self._check_header(version, state)
        if state is not None:
            self.loaded.add(version)
            if version in (self.newest, self.head.pin):
                self.report.problems += [f"version {version}: {it}" for it in state.verify()]
        self.state = state and merge_all(state)
        self.report.versions += 1

    def check_announcement_and_orphans(self) -> None:
        head, report = self.head, self.report
        assert head.version is not None
        announced = read_announcement(self.store)
        if announced is not None and announced.version <= head.version:
            if self._failed_to_load(announced.version) or self._is_removed(announced.version):
                report.problems.append(
                    f"the announced version {announced.version} cannot be loaded"
                )
            if announced.version != head.version and head.pin is None:
                report.notes.append(f"version {head.version} is committed but not yet announced")
        elif announced is None:
            report.problems.append(f"{names.ANNOUNCEMENT} is missing; a producer's start writes it")
        if head.pin is not None:
            report.notes.append(f"consumers are pinned to {head.pin}; the newest is {head.version}")
            if self._failed_to_load(head.version):
                report.problems.append(f"the newest version {head.version} cannot be loaded")
        if head.version in self.listing.versions:
            for orphan in sorted(self.listing.orphans(head.version), key=str):
                # corrie leaves no orphans, so in its chains a newer blob is from a commit made
                # since we began.
                if head.adopted or max(orphan.versions) < head.version:
                    report.notes.append(f"{orphan} is an orphan, which can mislead Java consumers")

    def _failed_to_load(self, version: int) -> bool:
        return self.oldest <= version <= self.newest and version not in self.loaded

    def _is_removed(self, version: int) -> bool:
        """To be before the cut is not enough, since retention spares the announced version."""
        is_before_cut = version < self.oldest and version <= self.newest
        return is_before_cut and self.listing.base_of(version) is None

    def _check_deltas(self, parent: int, version: int) -> State | None:
        """Checks both deltas, and returns the new state if the delta could be applied."""
        forward, backward = names.delta(parent, version), names.reverse_delta(version, parent)
        for blob in (forward, backward):
            if blob not in self.listing.blobs:
                self.report.problems.append(f"{blob} is missing")
        delta, reverse = self._read(forward), self._read(backward)
        before, after = self.state, None
        if before is None or before.version != parent or delta is None:
            return None
        with self._error_context(forward):
            after = before.apply(delta, version)
        if after is not None and reverse is not None:
            with self._error_context(backward):
                back = after.apply(reverse, parent)
                if back.state_tag != before.state_tag or any(back.diff(before).values()):
                    raise BlobError(f"it does not lead back to version {parent}")
        return after

    def _read(self, blob: BlobName) -> Blob | None:
        if blob not in self.listing.blobs:
            return None
        with self._error_context(blob):
            header = fetch_header(self.store, blob)
            listed = {it for it in self.listing.parts if blob.of_part(it) in self.listing.blobs}
            missing = set((header and tags.named_parts(header)) or ()) - listed
            self.report.blobs += 1 + len(listed)
            if missing:
                raise BlobError(f"its part {blob.of_part(min(missing))} is missing")
            return fetch_blob(self.store, blob, listed)
        return None

    def _check_header(self, version: int, state: State | None) -> None:
        blob = names.header(version)
        if blob not in self.listing.blobs:
            self.report.notes.append(f"{blob} is missing, so consumers need a listing")
            return
        self.report.blobs += 1
        with self._error_context(blob):
            header = fetch_header(self.store, blob)
            if header and state is not None and header.destination_tag != state.state_tag:
                raise BlobError("it describes another state")

    @contextmanager
    def _error_context(self, blob: BlobName) -> Iterator[None]:
        try:
            yield
        except SchemaChanged:
            if names.snapshot(blob.version) not in self.listing.blobs:
                self.report.problems.append(f"{blob} changes the schemas, and has no snapshot")
        except BlobError as error:
            message = str(error)
            self.report.problems.append(message if str(blob) in message else f"{blob}: {message}")
