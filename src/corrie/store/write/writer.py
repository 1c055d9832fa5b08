"""The one writer of a chain, and how it commits a version.

Java follows the first `delta-A-*` that it finds, and no lock can stop a paused producer's upload
from arriving late. So a blob gets its Hollow name only once its version is committed:

1. `upload` writes the version's blobs under `corrie/staged/`, by names that no one else uses.
2. `commit` swaps the head. That alone decides; the lease only saves a rival from wasted work.
3. `announce` gives the blobs their Hollow names and writes the announcement (`promotion.py`).

The header and the reverse delta are staged too, although nothing leads to them yet: two producers
can mint the same version, and the loser's upload would replace the winner's.

A new `Writer` takes the lease, and fences every earlier writer by putting its own id in the head.
Each cycle starts with `resume`, which completes or clears whatever a failure left behind.
"""

from __future__ import annotations

import itertools
import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import IO

from corrie.errors import StoreError
from corrie.runtime import env
from corrie.store.backends.announcer import Announcer
from corrie.store.backends.handle import StoreHandle
from corrie.store.errors import FencedError, LockedError
from corrie.store.format import names
from corrie.store.format.head import Head, Reading, change_head, read_head, take_reading
from corrie.store.format.heartbeat import read_heartbeat
from corrie.store.format.names import BlobName
from corrie.store.protocols import BlobStore, Lease
from corrie.store.read.listing import Listing
from corrie.store.write.promotion import promote_and_announce

_log = logging.getLogger("corrie.store")

_SHORTEST_LEASE_POLL_SECONDS = 0.1
_LONGEST_LEASE_POLL_SECONDS = 1.0


class Writer:
    """One thread at a time runs a cycle; another may call `add` meanwhile."""

    def __init__(
        self, store: StoreHandle, announcers: Sequence[Announcer] = (), wait_seconds: float = 0
    ) -> None:
        self._store = store
        self._announcers = announcers
        self._id = env.random_bytes(8).hex()
        self._attempts = itertools.count(1)
        self._uploaded: list[str] = []
        """The staged blobs of the current cycle, or of one that failed."""
        self._failed_additions: list[str] = []
        """The staged blobs of an `add` that failed."""
        self._is_commit_uncertain = False
        """A swap of the head raised, but its request may still reach the store and take effect."""
        self._is_unannounced = False
        self._leases = [_take_lease(store, wait_seconds)]
        try:
            self._reading = self._take_over()
        except BaseException:
            self.release()
            raise

    @property
    def head(self) -> Head:
        return self._reading.head

    def _take_over(self) -> Reading:
        """Fences every earlier writer, finishes its commit and removes its leftovers."""
        store = self._store
        # These are listed before the swap, so that no later writer's blob can be among them.
        leftovers = [entry.name for entry in store.list(names.STAGED)]
        orphans: list[BlobName] = []

        def set_writer(head: Head) -> Head:
            try:
                orphans[:] = _orphans(store, head)
            except StoreError:
                # The blobs may be of a commit since the head was read. Then the swap fails too.
                if read_head(store).version == head.version:
                    raise
            # Only a swap proves that the listing was of this head. So there must be one even if the
            # head has our id already, as after a swap that the client sent twice.
            return replace(head, writer=self._id, serial=head.serial + 1)

        reading = change_head(store, set_writer)
        store.sync(names.PRIVATE)
        for orphan in orphans:
            _log.warning("deleting %s from %s: it was never announced", orphan, store.url)
            store.delete(str(orphan))
        promote_and_announce(store, reading, self._announcers)
        store.sync(names.TOP)
        for name in leftovers:
            store.delete(name)
        return reading

    def resume(self) -> Head:
        """Checks that this is still the writer, and completes or clears what a failure left."""
        # After an uncertain commit, rewrite the head, so that a swap still in flight must fail.
        bump = 1 if self._is_commit_uncertain else 0
        self._reading = change_head(
            self._store, lambda head: replace(self._require_writer(head), serial=head.serial + bump)
        )
        self._is_commit_uncertain = False
        promote_and_announce(self._store, self._reading, self._announcers)
        if self._is_unannounced:
            # The attempt that failed may have written the announcement, and not synced it.
            self._store.sync(names.TOP)
            self._is_unannounced = False
        self.discard()
        return self.head

    def _require_writer(self, head: Head) -> Head:
        if head.writer == self._id:
            return head
        cause = "another producer took over"
        if head.version is None:
            cause = "the store was emptied, or another producer took over"
        raise FencedError(
            f"this producer may no longer write to {self._store.url}: {cause}. "
            "Close it, and open a new one to go on from what is there now"
        )

    def upload(self, blobs: Mapping[BlobName, IO[bytes]]) -> None:
        """Step 1: stages the blobs, where no consumer looks for them."""
        self._upload(blobs, self._uploaded)
        self._store.sync(names.STAGED)

    def _upload(self, blobs: Mapping[BlobName, IO[bytes]], staged: list[str]) -> None:
        attempt = next(self._attempts)
        in_order = sorted(blobs, key=names.write_order)
        files = {names.staged(self._id, attempt, blob): blobs[blob] for blob in in_order}
        # The names are recorded first, because a write that raises may still have taken effect.
        staged += files
        self._store.create_all(files)

    def commit(self, version: int, metadata: Mapping[str, str]) -> None:
        """Step 2: makes `version`, whose blobs were uploaded, the child of the head."""
        staged, parent = tuple(self._uploaded), self.head.version

        def advance(head: Head) -> Head:
            if head.staged == staged:
                # Our swap succeeded, but the client resent it and reported the second attempt's
                # failure.
                return head
            head = self._require_writer(head)
            assert head.version == parent
            return replace(
                head,
                version=version,
                parent=parent,
                staged=staged,
                metadata=dict(metadata),
                adopted=False,
            )

        self._is_commit_uncertain = True
        try:
            self._reading = change_head(self._store, advance, self._reading)
        except FencedError:
            self._is_commit_uncertain = False
            raise
        except StoreError as error:
            self._reading = self._confirm_commit(staged, version, error)
        self._is_unannounced = True
        self._uploaded.clear()
        self._is_commit_uncertain = False

    def _confirm_commit(self, staged: tuple[str, ...], version: int, error: StoreError) -> Reading:
        """After a swap that raised, returns the head if the swap took effect all the same."""
        try:
            reading = take_reading(self._store)
        except StoreError:
            reading = self._reading
        if reading.head.staged != staged:
            raise StoreError(
                f"{error}. Version {version} is not known to be committed; "
                "the next cycle finds out, and goes on from whatever is"
            ) from error
        return reading

    def amend(self, metadata: Mapping[str, str]) -> None:
        """Adds to the metadata of the head's version, and announces that. It writes no blob."""
        assert self.is_settled

        def merge(head: Head) -> Head:
            # The staged blobs were promoted before their announcement, so they can be forgotten.
            head = self._require_writer(head)
            return replace(head, metadata={**head.metadata, **metadata}, staged=())

        self._is_commit_uncertain = True
        try:
            self._reading = change_head(self._store, merge, self._reading)
        except FencedError:
            self._is_commit_uncertain = False
            raise
        self._is_commit_uncertain, self._is_unannounced = False, True
        self.announce()

    @property
    def is_settled(self) -> bool:
        """Whether `head` is known to be committed and announced."""
        return not (self._is_commit_uncertain or self._is_unannounced)

    def announce(self) -> None:
        """Step 3. If it fails, the next `resume` or the next writer repeats it."""
        promote_and_announce(self._store, self._reading, self._announcers)
        self._is_unannounced = False

    def discard(self) -> None:
        """Deletes staged blobs that were never committed, unless a commit may yet take effect."""
        if self._is_commit_uncertain:
            return
        for leftovers in (self._uploaded, self._failed_additions):
            while leftovers:
                if leftovers[0] not in self.head.staged:
                    self._store.delete(leftovers[0])
                del leftovers[0]

    def add(self, blobs: Mapping[BlobName, IO[bytes]]) -> None:
        """Adds blobs, such as a snapshot, to a version that is already committed."""
        staged: list[str] = []
        try:
            self._upload(blobs, staged)
            for name in staged:
                if not self._store.move(name, str(names.target_of(name))):
                    raise StoreError(f"{name} was removed from {self._store.url} as it was added")
                # Sync after each, so that a power cut cannot leave a blob without its parts.
                self._store.sync(names.TOP)
        except BaseException:
            self._failed_additions += staged
            raise

    def release(self) -> None:
        """Releases the lease, and leaves any unfinished work to the next writer."""
        if self._leases:
            self._leases.pop().release()

    def close(self) -> None:
        try:
            if not self.is_settled or self._uploaded or self._failed_additions:
                self.resume()
        except StoreError as error:
            _log.warning("the next producer must finish this one's last cycle: %s", error)
        finally:
            self.release()


def _take_lease(store: BlobStore, wait_seconds: float) -> Lease:
    start = env.monotonic()
    while (lease := store.lock()) is None:
        waited_seconds = env.monotonic() - start
        if waited_seconds >= wait_seconds:
            beat = read_heartbeat(store)
            who = "" if beat is None or beat.stopped else f" (process {beat.pid} on {beat.host})"
            waited = f", and still is after {wait_seconds:g} s" if wait_seconds else ""
            raise LockedError(
                f"another producer{who} is writing to {store.url}{waited}; "
                "close it first, or use wait= (in a command, --wait) to take over when it ends"
            )
        # A deploy hands over within seconds, but a standby may wait for months on a store that
        # charges for each request. So the interval grows with the time waited.
        interval = _SHORTEST_LEASE_POLL_SECONDS + waited_seconds / 20
        env.sleep(min(interval, _LONGEST_LEASE_POLL_SECONDS, wait_seconds - waited_seconds))
    return lease


def _has_newer_blobs(store: StoreHandle, version: int) -> bool:
    """Looks for the two kinds that Java would follow: a delta from `version`, and a snapshot."""
    deltas = f"delta-{version}-"
    found = store.search({deltas: deltas, "snapshot-": str(names.snapshot(version))})
    return any(blob.version > version for blob in filter(None, map(names.parse, found)))


def _orphans(store: StoreHandle, head: Head) -> list[BlobName]:
    """The blobs of failed Java cycles. It refuses a store in which it cannot tell them."""
    if head.version is not None and not head.adopted:
        # A Java producer whose first cycle failed has left blobs, and no other sign.
        if not _has_newer_blobs(store, head.version):
            return []
        return [blob for blob in Listing(store).blobs if max(blob.versions) > head.version]
    listing = Listing(store)
    if head.version is None:
        if listing.versions:
            raise StoreError(
                f"{store.url} holds blobs but no {names.ANNOUNCEMENT}. To go on from them, write "
                f"a version such as {listing.versions[-1]} into that file; or empty the store"
            )
        return []
    if listing.base_of(head.version) is None:
        # Everything after a mistyped announcement would pass for an orphan.
        raise StoreError(
            f"{store.url} announces version {head.version}, but no snapshot and deltas lead to "
            f"it; write a version that the store holds into {names.ANNOUNCEMENT}"
        )
    return listing.orphans(head.version)
