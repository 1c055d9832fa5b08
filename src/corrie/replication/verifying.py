"""Comparing a dataset with its database, while both go on changing.

A second feed copies the tables into memory. The running replicator soon passes the place of that
copy, and the feed then reads on to exactly where the replicator has got. What still differs is
wrong, and not merely late.
"""

from __future__ import annotations

import logging
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from corrie.engine.state import State
from corrie.errors import StoreError
from corrie.producer import Producer
from corrie.producer.model import stored_roots
from corrie.replication.applying import publish_next
from corrie.replication.source import Feed, Source
from corrie.runtime import env
from corrie.store.backends.memory import MemoryStore
from corrie.store.backends.opening import StoreLike, open_store
from corrie.store.format.announcement import read_announcement
from corrie.store.format.head import Head, published_head
from corrie.store.format.position import Checkpoint, Position
from corrie.store.protocols import BlobStore
from corrie.store.read.loading import load_version
from corrie.tools.comparing import compare

_log = logging.getLogger("corrie.replication")

_PATIENCE_SECONDS = 5.0
"""How long a dataset may stand still before its replicator is taken to be stopped."""
_POLL_SECONDS = 0.02
_MAX_ROUNDS = 10


class Mismatch(NamedTuple):
    type: str
    key: Any
    """`None` if the whole type is missing."""
    kind: Literal["missing", "extra", "different"]
    """The dataset lacks the row, or has one that the database lacks, or has other values."""
    fields: tuple[str, ...] = ()


def verify(source: Source, store: StoreLike) -> list[Mismatch]:
    with open_store(store) as opened, Producer(MemoryStore(), dry_run=True) as copy:
        with source.follow_apart(_checkpoint_of(published_head(opened)[0])) as feed:
            publish_next(feed, copy)
            version = _meet(source, feed, copy, opened)
        assert copy.state is not None
        _wait_until_announced(version, opened)
        return list(_mismatches(load_version(opened, None, version), copy.state))


def _meet(source: Source, feed: Feed, copy: Producer, store: BlobStore) -> int:
    """Brings the copy to the position of one of the dataset's versions, and returns that."""
    for _ in range(_MAX_ROUNDS):
        version, reached = _wait_for(source.position(), store)
        if reached is None:
            _log.warning("no replicator is keeping %s current, so it may only be behind", store.url)
            return version
        publish_next(feed, copy, until=reached)
        if feed.checkpoint.position == reached.position:
            return version
    raise StoreError("tables are altered or truncated too often for a comparison; try again later")


def _wait_for(position: Position, store: BlobStore) -> tuple[int, Checkpoint | None]:
    last, deadline = None, env.monotonic() + _PATIENCE_SECONDS
    while True:
        head, version = published_head(store)
        checkpoint = _checkpoint_of(head)
        if checkpoint and checkpoint.position.has_reached(position):
            return version, checkpoint
        if checkpoint != last:
            last, deadline = checkpoint, env.monotonic() + _PATIENCE_SECONDS
        if env.monotonic() > deadline:
            return version, None
        env.sleep(_POLL_SECONDS)


def _wait_until_announced(version: int, store: BlobStore) -> None:
    """A version's blobs get their names a moment after its commit. Under a pin it never is."""
    deadline = env.monotonic() + _PATIENCE_SECONDS
    while env.monotonic() < deadline:
        if (announced := read_announcement(store)) and announced.version >= version:
            return
        env.sleep(_POLL_SECONDS)


def _checkpoint_of(head: Head) -> Checkpoint | None:
    return Checkpoint.in_metadata(head.metadata)


def _mismatches(dataset: State, database: State) -> Iterator[Mismatch]:
    for name in sorted(stored_roots(database)):
        if name not in dataset:
            yield Mismatch(name, None, "missing")
            continue
        for change in compare(dataset, database, types=name):
            if change.kind == "modified":
                yield Mismatch(
                    name, change.key, "different", tuple(it.path for it in change.fields)
                )
            else:
                yield Mismatch(name, change.key, "missing" if change.kind == "added" else "extra")
