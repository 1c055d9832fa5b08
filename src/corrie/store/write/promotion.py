"""The last step of a commit: promoting the staged blobs to their Hollow names, and announcing.

Any process may do this at any time, and again after a failure; a pin and a mirror do it too. The
announcement is written last, so one that matches the head proves that the blobs are promoted.
"""

from __future__ import annotations

from collections.abc import Iterable

from corrie.errors import StoreError
from corrie.store.backends.announcer import Announcer
from corrie.store.backends.handle import StoreHandle
from corrie.store.backends.sending import try_announce
from corrie.store.format import names
from corrie.store.format.announcement import Announcement
from corrie.store.format.head import MAX_SWAPS, Head, Reading, stored_head
from corrie.store.protocols import BlobStore, SmallFile


def promote_and_announce(
    store: StoreHandle, reading: Reading, announcers: Iterable[Announcer] = ()
) -> None:
    """Brings the blobs and the announcement up to the head, or to whatever has replaced it."""
    head, file = reading.head, reading.announced
    for _ in range(MAX_SWAPS):
        announcement = head.announcement
        if announcement is None:
            return
        counter = _counter_in(file, head.chain)
        if counter is not None and counter >= announcement.counter:
            return
        lost = _promote_all(store, head)
        is_announced = not lost and _announce(store, announcement, file, announcers)
        if is_announced and counter is not None:
            return  # It replaced an older one. Whoever has changed the head since announces that.
        # If the head or its cut has moved on, our blobs may be gone for good reason; start again.
        latest = stored_head(store) or head
        if (latest.chain, latest.counter, latest.oldest) != (head.chain, head.counter, head.oldest):
            head = latest
        elif lost:
            raise StoreError(
                f"{lost[0]} is gone from {store.url}, though version {head.version} needs it. "
                f"Restore it, or delete {names.HEAD} to go on from the announced version"
            )
        elif is_announced:
            return
        file = store.read(names.ANNOUNCEMENT)
    raise StoreError(f"{names.ANNOUNCEMENT} in {store.url} changed after each of {MAX_SWAPS} reads")


def _promote_all(store: StoreHandle, head: Head) -> list[str]:
    """Returns the staged names of the blobs that are lost."""
    # If a power cut undid the head but kept a promoted delta, Java could follow an orphan.
    store.sync(names.PRIVATE)
    if not head.staged:
        return []
    absent = store.move_all({name: str(names.target_of(name)) for name in head.staged})
    lost = [name for name in absent if _is_lost(store, name, head.oldest)]
    store.sync(names.TOP)
    return lost


def _is_lost(store: BlobStore, staged_name: str, oldest: int | None) -> bool:
    """It is not if another process has promoted the blob, or retention has removed it."""
    blob = names.target_of(staged_name)
    return store.size(str(blob)) is None and (oldest is None or min(blob.versions) >= oldest)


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


def _counter_in(file: SmallFile | None, chain: str) -> int | None:
    """`None` unless the file is an announcement of that chain."""
    try:
        found = None if file is None else Announcement.decode(file.data)
    except StoreError:
        return None
    return found.counter if found is not None and found.chain == chain else None
