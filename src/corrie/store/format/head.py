"""`corrie/head`: what is committed. It changes only by compare-and-swap.

corrie writes the head first and the announcement after it. But two others write only the
announcement: a Java producer that continues the chain, and an operator who pins by editing the
file. Reading the head reconciles the two files, so that corrie undoes neither change.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from corrie.errors import StoreError
from corrie.runtime import env
from corrie.store.format import documents, names
from corrie.store.format.announcement import Announcement
from corrie.store.protocols import BlobStore, SmallFile

MAX_SWAPS = 1000


@dataclass(frozen=True)
class Head:
    chain: str
    version: int | None = None
    """The newest committed version, from which the producer goes on even under a pin."""
    parent: int | None = None
    pin: int | None = None
    counter: int = 0
    """Rises whenever there is something new to announce."""
    serial: int = 0
    """Rises with every write, so that a swap which arrives late finds a different file."""
    writer: str | None = None
    """The id of the one producer that may commit. Replacing it fences the previous producer."""
    staged: tuple[str, ...] = ()
    """The blobs of `version` as they were staged, in the order in which to move them."""
    metadata: Mapping[str, str] = field(default_factory=dict)
    oldest: int | None = None
    """Retention may have removed anything older, so nothing older can be pinned."""
    adopted: bool = False
    """`version` was taken from the announcement, so the store may hold Java's orphans."""

    @property
    def announcement(self) -> Announcement | None:
        if self.version is None:
            return None
        if self.pin is None:
            return Announcement(self.version, self.chain, self.counter, None, self.metadata)
        return Announcement(self.pin, self.chain, self.counter, self.version)

    def encode(self) -> bytes:
        return documents.encode(vars(self)).encode()


class Reading(NamedTuple):
    """The head, and the files that it was read from, which later swaps can expect."""

    head: Head
    file: SmallFile | None
    """`None` if there is none, or once this process has replaced it."""
    announced: SmallFile | None


def read_head(store: BlobStore) -> Head:
    """The head, which for an empty store has no version."""
    return take_reading(store).head


def published_head(store: BlobStore) -> tuple[Head, int]:
    """The head and its version, for callers that can do nothing with an empty store."""
    head = read_head(store)
    if head.version is None:
        raise StoreError(f"nothing has been published in {store.url}; check the store's name")
    return head, head.version


def take_reading(store: BlobStore, earlier: Reading | None = None) -> Reading:
    """It returns `earlier` if the announcement is still the same, although the head may not be."""
    announced = store.read(names.ANNOUNCEMENT)
    if earlier is not None and earlier.file is not None and earlier.announced == announced:
        return earlier
    while True:
        file = store.read(names.HEAD)
        stored = _decode(file, store.url)
        head = _reconcile(stored, announced, store.url)
        if head == stored:
            return Reading(head, file, announced)
        # The files disagree, but a commit may have come between our two reads. Trust the result
        # only if the announcement is still the same.
        announced, before = store.read(names.ANNOUNCEMENT), announced
        if announced == before:
            return Reading(head, file, announced)


def change_head(
    store: BlobStore, change: Callable[[Head], Head], earlier: Reading | None = None
) -> Reading:
    """Replaces the head by `change(head)`, and starts again whenever the swap loses a race.

    An `earlier` reading saves a read, since the swap itself fails if the head has changed since.
    """
    for _ in range(MAX_SWAPS):
        head, file, announced = reading = take_reading(store, earlier)
        is_fresh, earlier = reading is not earlier, None
        changed = change(head)
        if _news(changed) != _news(head):
            changed = replace(changed, counter=max(changed.counter, head.counter + 1))
        if is_fresh and file is not None and changed.encode() == file.data:
            return Reading(changed, file, announced)
        changed = replace(changed, serial=head.serial + 1)
        if store.swap(names.HEAD, changed.encode(), file):
            return Reading(changed, None, announced)
    raise StoreError(
        f"{names.HEAD} in {store.url} changed after each of {MAX_SWAPS} reads; "
        "is a cache serving stale copies of it?"
    )


def stored_head(store: BlobStore) -> Head | None:
    """The head as it is stored, not reconciled with the announcement."""
    return _decode(store.read(names.HEAD), store.url)


def _news(head: Head) -> tuple[object, ...]:
    """What consumers are told of."""
    return head.version, head.pin, head.metadata


def _reconcile(head: Head | None, file: SmallFile | None, url: str) -> Head:
    """The head, corrected for whatever else has written `file`, the announcement."""
    if file is None:
        return head or Head(_new_chain_id())
    try:
        announced = Announcement.decode(file.data, f"{names.ANNOUNCEMENT} in {url}")
    except StoreError as error:
        if head is None or head.version is None:
            raise StoreError(
                f"{names.ANNOUNCEMENT} in {url} holds no version, and there is no {names.HEAD} "
                "to restore it from; write the newest version into it"
            ) from error
        return head
    if head is None or head.version is None:
        return _adopt(announced, head)
    if announced.chain is not None:
        # A store that was copied file by file can have a head older than its announcement.
        behind = announced.chain != head.chain or announced.counter > head.counter
        return _adopt(announced, head) if behind else head
    # corrie did not write this announcement. A newer version is Java's, and an older one is a pin.
    if announced.version > head.version:
        return _adopt(announced, head)
    pin = None if announced.version == head.version else announced.version
    if pin == head.pin or (pin is None and head.adopted):
        return head
    return replace(head, pin=pin, counter=head.counter + 1)


def _adopt(announced: Announcement, old: Head | None) -> Head:
    """A head made from the announcement. It has no writer, so a running producer is fenced."""
    old = old or Head(_new_chain_id())
    return Head(
        chain=announced.chain or old.chain,
        version=announced.version if announced.newest is None else announced.newest,
        pin=announced.version if announced.pinned else None,
        counter=max(announced.counter, old.counter) + 1,
        serial=old.serial,
        oldest=old.oldest if announced.chain in (None, old.chain) else None,
        adopted=True,
    )


def _new_chain_id() -> str:
    return env.random_bytes(8).hex()


def _decode(file: SmallFile | None, url: str) -> Head | None:
    if file is None:
        return None
    try:
        fields = documents.decode(file.data)
        staged = tuple(map(str, documents.required(fields, "staged", list)))
        for name in staged:
            names.target_of(name)
        return Head(
            chain=documents.required(fields, "chain", str),
            version=documents.optional(fields, "version", int),
            parent=documents.optional(fields, "parent", int),
            pin=documents.optional(fields, "pin", int),
            counter=documents.required(fields, "counter", int),
            serial=documents.required(fields, "serial", int),
            writer=documents.optional(fields, "writer", str),
            staged=staged,
            metadata=documents.required(fields, "metadata", dict),
            oldest=documents.optional(fields, "oldest", int),
            adopted=documents.required(fields, "adopted", bool),
        )
    except ValueError as error:
        raise StoreError(
            f"cannot use {names.HEAD} in {url}: {error}. If it is damaged, stop the producer and "
            f"delete it; the next producer goes on from {names.ANNOUNCEMENT}"
        ) from None
