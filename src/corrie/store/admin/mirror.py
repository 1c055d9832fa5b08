"""Copying a chain to another store, once or for as long as it grows.

Blobs go first and the announcement last, so a mirror can be followed while it is written, and a
copy that was cut short is simply run again. Retention works on a mirror, and what it removed is
not fetched again. A mirror's head has no writer; once a producer puts its id there, the mirror has
a history of its own, and is refused.
"""

from __future__ import annotations

import hashlib
import logging
import math
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from queue import Empty, SimpleQueue

from corrie.engine.blobs.header import BlobKind
from corrie.errors import BlobError, StoreError, UsageError
from corrie.runtime import env
from corrie.store.admin.retention import AutoRetention, Retention
from corrie.store.backends.announcer import Announcer
from corrie.store.backends.handle import StoreHandle
from corrie.store.backends.opening import AnnouncerLike, StoreLike, open_announcers, open_store
from corrie.store.errors import MalformedError, VanishedError, VersionError
from corrie.store.format import names, tags
from corrie.store.format.announcement import Announcement, read_announcement
from corrie.store.format.head import Head, change_head, read_head
from corrie.store.format.heartbeat import read_heartbeat, write_heartbeat
from corrie.store.format.names import BlobName
from corrie.store.protocols import BlobStore
from corrie.store.read.ancestry import NO_VERSION, blobs_since
from corrie.store.read.fetching import any_header, copy_checked, fetch_header
from corrie.store.read.plan import Planner, Policy
from corrie.store.write.promotion import promote_and_announce

_log = logging.getLogger("corrie.store")

_ATTEMPTS = 3
_HEARTBEAT_SECONDS = 5.0
_HALF_WRITTEN_ERRORS = (BlobError, MalformedError, VanishedError, VersionError)
"""What reading a source may raise while its files are still being written."""


@dataclass(frozen=True)
class Copied:
    version: int
    """The one that the mirror now announces."""
    blobs: int
    size_bytes: int


def copy(source: StoreLike, target: StoreLike, *, announcer: AnnouncerLike | None = None) -> Copied:
    """Copies the versions that `target` lacks, and any pin. `announcer` is the target's."""
    with open_mirror(source, target, announcer, Retention()) as mirror:
        return mirror.catch_up()


@contextmanager
def open_mirror(
    source: StoreLike, target: StoreLike, announcer: AnnouncerLike | None, retention: Retention
) -> Iterator[Mirror]:
    with open_store(source) as original, open_store(target) as replica, ExitStack() as stack:
        if original.url == replica.url:
            raise UsageError(f"{original.url} cannot be copied to itself")
        announcers = open_announcers(replica, announcer)
        for channel in announcers:
            stack.callback(channel.close)
        yield Mirror(original, replica, open_announcers(original, None), announcers, retention)


class Mirror:
    def __init__(
        self,
        source: BlobStore,
        target: StoreHandle,
        source_announcers: list[Announcer],
        target_announcers: list[Announcer],
        retention: Retention,
    ) -> None:
        self._source = source
        self._target = target
        self._source_announcers = source_announcers
        self._target_announcers = target_announcers
        self._auto_retention = AutoRetention(target, retention, _log)
        self._copied: Announcement | None = None
        self._has_stepped = False
        self._is_failing = False
        self._next_heartbeat = -math.inf
        self._has_new_snapshot = True
        """At first, the mirror may hold snapshots that retention has not seen."""

    def follow(self, poll_seconds: float) -> Generator[Copied]:
        """Calls `step` for ever, and yields each change.

        It runs on the caller's thread, so that Ctrl-C and errors end the caller's loop.
        """
        wakeups: SimpleQueue[object] = SimpleQueue()
        with ExitStack() as stack:
            for channel in self._source_announcers:
                stack.callback(channel.listen(wakeups.put))
            while True:
                if (copied := self.step()) is not None:
                    yield copied
                with suppress(Empty):
                    wakeups.get(timeout=poll_seconds)
                    while True:
                        wakeups.get_nowait()

    def step(self) -> Copied | None:
        """One round of following. Returns what was copied, or `None` if nothing was.

        A file that cannot be read is left for the next round, since Java may still be writing it.
        So is a store that fails, except in the first round, where its name or login may be wrong.
        """
        before, is_first = self._copied, not self._has_stepped
        self._has_stepped = True
        try:
            copied = self.catch_up()
        except (StoreError, BlobError) as error:
            if is_first and not isinstance(error, _HALF_WRITTEN_ERRORS):
                raise
            if not self._is_failing:
                _log.warning("the mirror is falling behind: %s", error)
            self._is_failing = True
            return None
        self._is_failing = False
        return None if self._copied == before else copied

    def catch_up(self) -> Copied:
        sizes: list[int] = []
        for attempts_left in reversed(range(_ATTEMPTS)):
            announced = read_announcement(self._source)
            if announced is None:
                raise StoreError(f"nothing is published in {self._source.url}; check its name")
            if self._copied and announced.is_older_than(self._copied):
                announced = self._copied
            try:
                if announced != self._copied:
                    self._copy(announced, sizes)
                break
            except (VanishedError, VersionError):
                # Retention removed a blob as we copied, so a newer version must be announced by
                # now.
                if not attempts_left:
                    raise
        assert announced is not None
        self._copied = announced
        self._copy_heartbeat()
        return Copied(announced.version, len(sizes), sum(sizes))

    def _copy(self, announced: Announcement, sizes: list[int]) -> None:
        source, target = self._source, self._target
        # Java's chains have no id, so one is derived from the source's URL.
        chain = announced.chain or hashlib.sha256(source.url.encode()).hexdigest()[:16]
        head = read_head(target)
        self._require_mirror(head, chain)
        held, newest = _version_of(head), announced.newest or announced.version
        if newest < held and announced.chain is not None:
            raise StoreError(f"{target.url} has version {held}, newer than any in {source.url}")
        try:
            blobs = blobs_since(source, newest, after=held)
            for blob in blobs:
                if min(blob.versions) >= (head.oldest or 0) and self._lacks(blob):
                    sizes += (copied := list(self._copy_with_parts(blob)))
                    self._has_new_snapshot |= bool(copied) and blob.kind is BlobKind.SNAPSHOT
        except BlobError as error:
            raise BlobError(
                f"{error}. If Java is still writing it, copy again. Otherwise restore it in "
                f"{source.url}, or delete it to copy the rest"
            ) from None
        target.sync(names.TOP)
        for version in {newest, announced.version}:
            self._require_loadable(version, held)

        def advance(head: Head) -> Head:
            self._require_mirror(head, chain)
            if _version_of(head) > max(newest, held):
                return head  # Another copy has got further.
            version = max(newest, held)
            # Java pins by announcing an older version.
            pin = announced.version if announced.pinned or announced.version != version else None
            moved = replace(head, chain=chain, version=version, pin=pin, adopted=False)
            if head.version is None:
                moved = replace(moved, oldest=self._oldest_among(blobs))
            return replace(
                moved, counter=max(head.counter, announced.counter), metadata=announced.metadata
            )

        promote_and_announce(target, change_head(target, advance), self._target_announcers)
        if self._has_new_snapshot:
            self._has_new_snapshot = False
            self._auto_retention.after_snapshot()
        self._auto_retention.after_version(tags.counter_of(any_header(target, newest, None).tags))

    def _oldest_among(self, blobs: list[BlobName]) -> int | None:
        """Where the mirror starts, since the source may have been cleaned before the first copy."""
        present = (blob for blob in blobs if self._target.size(str(blob)) is not None)
        return next((min(blob.versions) for blob in present), None)

    def _lacks(self, blob: BlobName) -> bool:
        """Whether the target lacks the blob, or any part of it if it is a snapshot.

        A snapshot that was copied earlier may be the base of the new versions too.
        """
        files = [blob]
        if blob == names.snapshot(blob.version):
            with suppress(BlobError):  # Damage to what was copied is for `verify` to report.
                header = fetch_header(self._target, blob)
                files += map(blob.of_part, (header and tags.named_parts(header)) or ())
        return any(self._target.size(str(file)) is None for file in files)

    def _copy_with_parts(self, blob: BlobName) -> Iterator[int]:
        """Yields the size of each file copied. A damaged or incomplete blob is not copied."""
        source, target = self._source, self._target
        header = fetch_header(source, blob.of_part(None))
        if header is None:
            return
        may_have_parts = blob.part is None and blob.kind is not BlobKind.HEADER
        parts = map(blob.of_part, (may_have_parts and tags.named_parts(header)) or ())
        for file in [it for it in (*parts, blob) if target.size(str(it)) is None]:
            stream = source.open(str(file))
            if stream is None:
                return
            with stream, target.create(str(file)) as copy:
                copy_checked(source, file, stream, copy, header)
                size_bytes = copy.tell()
            yield size_bytes

    def _require_mirror(self, head: Head, chain: str) -> None:
        source, target = self._source, self._target
        if head.writer is not None:
            raise UsageError(
                f"a producer has written to {target.url}, so it is no mirror; name an empty store"
            )
        if head.version is not None and head.chain != chain:
            ours, theirs = (fetch_header(it, names.header(head.version)) for it in (target, source))
            if ours is None or theirs is None or ours.destination_tag != theirs.destination_tag:
                raise UsageError(
                    f"{target.url} holds another dataset than {source.url}, or that was "
                    "published afresh; empty it, or name another store"
                )

    def _require_loadable(self, version: int, held: int) -> None:
        """Checks the copy, since `version` may need a blob that the source lacked."""
        target = self._target
        if version == held or target.size(str(names.delta(held, version))) is not None:
            return
        absent: set[BlobName] = set()
        while plan := Planner(target, Policy(), absent).plan(None, version):
            new = (it for it in plan.blobs if it.version > held or it.kind is BlobKind.SNAPSHOT)
            if not (lacking := {blob for blob in new if target.size(str(blob)) is None}):
                return
            absent |= lacking
        raise VersionError(
            f"version {version} cannot be mirrored in {target.url}: blobs that lead to it are "
            f"gone from there, or from {self._source.url}; `corrie verify` names them"
        )

    def _copy_heartbeat(self) -> None:
        """The mirror's consumers need it to tell whether the producer is alive."""
        if env.monotonic() >= self._next_heartbeat:
            if (heartbeat := read_heartbeat(self._source)) is not None:
                write_heartbeat(self._target, heartbeat)
            self._next_heartbeat = env.monotonic() + _HEARTBEAT_SECONDS


def _version_of(head: Head) -> int:
    return NO_VERSION if head.version is None else head.version
