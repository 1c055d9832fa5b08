"""Holding every consumer at one version, while the producer goes on committing newer ones.

A pin is part of the head, so it takes no lock, and no cycle of a live producer can undo it.
"""

from __future__ import annotations

from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from itertools import pairwise

from corrie.errors import StoreError
from corrie.runtime import env
from corrie.runtime.arguments import checked_version
from corrie.store.backends.handle import StoreHandle
from corrie.store.backends.opening import AnnouncerLike, StoreLike, open_announcers, open_store
from corrie.store.errors import VersionError
from corrie.store.format import names
from corrie.store.format.head import Head, change_head, published_head, stored_head, take_reading
from corrie.store.protocols import BlobStore
from corrie.store.read.ancestry import find_backlog, stored_lineage
from corrie.store.read.listing import Listing
from corrie.store.write.promotion import promote_and_announce

_PARALLEL_REQUESTS = 8


def pin(store: StoreLike, version: int, *, announcer: AnnouncerLike | None = None) -> None:
    """Moves all consumers, Java's too, to `version`, and keeps them there until `unpin`."""
    version = checked_version(version)
    with open_store(store) as opened:
        _set_pin(opened, version, announcer)


def unpin(store: StoreLike, *, announcer: AnnouncerLike | None = None) -> int:
    """Lets consumers go on to the newest version, and returns it."""
    with open_store(store) as opened:
        newest = _set_pin(opened, None, announcer).version
    assert newest is not None
    return newest


def require_version(store: StoreHandle, head: Head, version: int) -> None:
    """Refuses a version that is not in the chain, such as an orphan, or can no longer be loaded."""
    if _is_loadable_by_headers(store, head, version):
        return
    listing = Listing(store)
    history = [] if head.version is None else listing.history(head.version)
    history = [known for known in history if known >= (head.oldest or 0)]
    if version in history and listing.base_of(version) is not None:
        return
    by_distance = sorted(history, key=lambda known: abs(known - version))
    nearest = sorted(known for known in by_distance[:3] if listing.base_of(known) is not None)
    hint = f"the nearest are {', '.join(map(str, nearest))}" if nearest else "see `corrie log`"
    raise VersionError(f"{store.url} has no version {version}, or it was cleaned away; {hint}")


def _is_loadable_by_headers(store: StoreHandle, head: Head, version: int) -> bool:
    """A shortcut that needs no listing. `False` means only that it cannot tell.

    corrie promotes a header only after its commit, so the header proves that the version is in the
    chain. That does not hold for a chain adopted from Java.
    """
    oldest = head.oldest or 0
    if head.adopted or head.version is None or not oldest <= version <= head.version:
        return False
    found = stored_lineage(store, version)
    backlog = found and find_backlog(store, *found)
    if backlog is None or backlog.snapshot < oldest:
        return False
    line = [version, *(step.parent for step in backlog.steps)]
    deltas = [str(names.delta(older, newer)) for newer, older in pairwise(line)]
    return _all_exist(store, deltas)


def _all_exist(store: BlobStore, blobs: list[str]) -> bool:
    """Asks in parallel, since there may be a thousand blobs and a pin is urgent.

    A failed request counts as a missing blob. The listing that follows then reports the outage.
    """
    batches = [blobs[start::_PARALLEL_REQUESTS] for start in range(_PARALLEL_REQUESTS)]
    found: list[str] = []

    def check(batch: list[str]) -> None:
        with suppress(StoreError):
            if all(map(store.size, batch)):
                found.extend(batch)

    for task in [env.start_task("pin", partial(check, batch)) for batch in batches if batch]:
        task.join()
    return len(found) == len(blobs)


def _set_pin(store: StoreHandle, version: int | None, announcer: AnnouncerLike | None) -> Head:
    with ExitStack() as stack:
        announcers = open_announcers(store, announcer)
        for channel in announcers:
            stack.callback(channel.close)
        head, _ = published_head(store)
        if (reading := take_reading(store)).head == stored_head(store):
            # The newest version may be committed, with its blobs not yet promoted.
            promote_and_announce(store, reading, announcers)
        if version is not None:
            require_version(store, head, version)

        def change(head: Head) -> Head:
            if version is not None and version < (head.oldest or 0):
                require_version(store, head, version)
            return replace(head, pin=version)

        reading = change_head(store, change)
        promote_and_announce(store, reading, announcers)
        return reading.head
