"""Publishing what a feed has read, as one version."""

from __future__ import annotations

from contextlib import closing
from itertools import chain

from corrie.errors import DataError
from corrie.producer import Producer, Update
from corrie.replication.source import Delete, Drop, Feed, Put, Replace, Step
from corrie.store.format.position import Checkpoint


class UnfitChange(DataError):
    """A changed row does not fit its type. A copy can widen a field, or find the row mended."""

    def __init__(self, type_name: str, cause: DataError) -> None:
        super().__init__(str(cause))
        self.type_name = type_name


def publish_next(feed: Feed, producer: Producer, until: Checkpoint | None = None) -> None:
    """The checkpoint is committed with the version, and only then acknowledged."""
    with closing(feed.read(producer.state, until)) as steps:
        if (first := next(steps, None)) is None:
            producer.advance(feed.checkpoint)
        else:
            with producer.update() as update:
                for step in chain([first], steps):
                    _apply(step, update)
                update.checkpoint = feed.checkpoint
    feed.acknowledge()


def _apply(step: Step, update: Update) -> None:
    match step:
        case Put(name, rows):
            try:
                update.put_all(rows, type=name)
            except DataError as error:
                raise UnfitChange(name, error) from error
        case Delete(name, keys):
            update.delete_all(name, keys)
        case Replace(name, rows, key):
            update.replace_all(rows, type=name, key=key)
        case Drop(name):
            update.drop(name)
