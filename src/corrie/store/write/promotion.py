"""The last step of a commit: promoting the staged blobs to their Hollow names, and announcing.

Any process may do this at any time, and again after a failure; a pin and a mirror do it too. The
announcement is written last, so one that matches the head proves that the blobs are promoted.
"""

from __future__ import annotations

from collections.abc import Iterable

from corrie.errors import StoreError
from corrie.store.backends.announcer import Announcer
from corrie.store.backends.sending import try_announce
from corrie.store.format import names
from corrie.store.format.announcement import Announcement
from corrie.store.format.head import MAX_SWAPS, Head, stored_head
from corrie.store.protocols import BlobStore, SmallFile


def promote_and_announce(
    store: BlobStore, head: Head, announcers: Iterable[Announcer] = ()
) -> None:
    """Brings the blobs and the announcement up to `head`, or to whatever has replaced it."""
    for _ in range(MAX_SWAPS):
        announcement = head.announcement
        file = store.read(names.ANNOUNCEMENT)
        if announcement is None or _is_current(file, announcement):
            return
        lost = _promote_all(store, head)
        is_announced = not lost and _announce(store, announcement, file, announcers)
        # If the head has moved on, our blobs may be gone for good reason; start again from it.
        latest = stored_head(store) or head
        if (latest.chain, latest.counter) != (head.chain, head.counter):
            head = latest
        elif lost:
            raise StoreError(
                f"{lost[0]} is gone from {store.url}, though version {head.version} needs it. "
                f"Restore it, or delete {names.HEAD} to go on from the announced version"
            )
        elif is_announced:
            return
    raise StoreError(f"{names.ANNOUNCEMENT} in {store.url} changed after each of {MAX_SWAPS} reads")


def _promote_all(store: BlobStore, head: Head) -> list[str]:
    """Returns the staged names of the blobs that are lost."""
    # If a power cut undid the head but kept a promoted delta, Java could follow an orphan.
    store.sync(names.PRIVATE)
    lost = [name for name in head.staged if not _promote(store, name, head.oldest)]
    if head.staged:
        store.sync(names.TOP)
    return lost


def _promote(store: BlobStore, staged_name: str, oldest: int | None) -> bool:
    """It also succeeds if another process has promoted the blob, or retention has removed it."""
    blob = names.target_of(staged_name)
    return (
        store.move(staged_name, str(blob))
        or store.size(str(blob)) is not None
        or (oldest is not None and min(blob.versions) < oldest)
    )


def _announce(
    store: BlobStore,
    announcement: Announcement,
    previous: SmallFile | None,
    announcers: Iterable[Announcer],
) -> bool:
    # This is a swap, so that a process which was paused here cannot announce an old version again.
    if not store.swap(names.ANNOUNCEMENT, announcement.encode(), previous):
        return False
    store.sync(names.TOP)
    for announcer in announcers:
        try_announce(announcer, announcement)
    return True


def _is_current(file: SmallFile | None, wanted: Announcement) -> bool:
    try:
        found = None if file is None else Announcement.decode(file.data)
    except StoreError:
        return False
    return found is not None and found.chain == wanted.chain and found.counter >= wanted.counter
