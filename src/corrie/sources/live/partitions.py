"""A Kafka partition that a collector has acquired: how far it is read, and how far saved."""

from __future__ import annotations

import logging
from collections import deque
from collections.abc import Collection
from concurrent.futures import Future
from typing import Any

from corrie.errors import CorrieError
from corrie.stream.model.partials import Advance, Chunk, PartitionEpoch
from corrie.stream.source_port import SourcePort

logger = logging.getLogger("corrie.sources")

_NO_ID = "A" * 22
"""Sixteen zero bytes, which is what a broker without topic ids answers."""


class SchemaUnavailable(CorrieError):
    """Messages cannot be read for now, through no fault of theirs."""


def id_of(topic: Any) -> str | None:
    return None if str(topic.topic_id) == _NO_ID else str(topic.topic_id)


def acquire_partitions(
    pipeline: SourcePort, url: str, topic: Any, numbers: Collection[int], skips_backlog: bool
) -> dict[int, Partition]:
    """Acquires partitions by the topic's id, as a recreated topic has other offsets.

    Two more positions are stored for the URL. One holds the id of its first topic, and how many
    partitions had a backlog to skip; a partition that is added later has only new messages. The
    other holds the first and the latest real id, because brokers gain ids one by one in an upgrade.
    """
    ids_source = f"{url} ids"
    known = pipeline.acquire([url, ids_source])

    def save(source: str, position: str) -> None:
        epoch, old = known[source]
        if position != old:
            pipeline.submit(Chunk(()), PartitionEpoch(Advance(source, old, position), epoch))

    first_real_id, _, latest_id = (known[ids_source][1] or "").partition(":")
    topic_id = id_of(topic) or latest_id or _NO_ID
    if topic_id != _NO_ID:
        first_real_id = first_real_id or topic_id
        save(ids_source, f"{first_real_id}:{topic_id}")
    backlog = known[url][1] or f"{topic_id}:{len(topic.partitions) if skips_backlog else 0}"
    save(url, backlog)
    first_id, _, count = backlog.rpartition(":")
    has_gained_id = first_id == _NO_ID and topic_id == first_real_id
    skipping = range(int(count) if first_id == topic_id or has_gained_id else 0)

    def sources(an_id: str) -> dict[int, str]:
        return {number: f"kafka:{topic.name}:{an_id}:{number}" for number in numbers}

    names, old_names = sources(topic_id), sources(_NO_ID) if has_gained_id else {}
    taken = pipeline.acquire([*names.values(), *old_names.values()])
    partitions = {}
    for number, name in names.items():
        origin = f"{topic.name}[{number}]"
        partition = Partition(pipeline, name, origin, *taken[name], number in skipping)
        if partition.offset is None and old_names and (old := taken[old_names[number]][1]):
            partition.add(Chunk(()), int(old))
        partitions[number] = partition
    return partitions


class Partition:
    """Its position is the offset of the next message, in decimal."""

    def __init__(
        self,
        pipeline: SourcePort,
        source: str,
        origin: str,
        epoch: int,
        position: str | None,
        skips_backlog: bool,
    ) -> None:
        self.is_lost = False
        self._pipeline, self._source, self.origin = pipeline, source, origin
        self._epoch, self._position = epoch, position
        self._skips_backlog = skips_backlog
        self._unsaved: deque[tuple[Future[bool], int]] = deque()

    @property
    def offset(self) -> int | None:
        return None if self._position is None else int(self._position)

    def resume(self, low: int, high: int) -> int:
        """The offset to read from, given those that the broker has."""
        if self._position is None:
            offset = high if self._skips_backlog else low
        else:
            offset = min(max(int(self._position), low), high)
            if offset != int(self._position):
                logger.warning(
                    "kafka: %s is counted up to offset %s, but the broker has only %d to %d, so "
                    "events may be missing; going on from %d",
                    *(self.origin, self._position, low, high, offset),
                )
        if str(offset) != self._position:
            self.add(Chunk(()), offset)
        return offset

    def add(self, chunk: Chunk, end: int) -> None:
        """Submits the messages before the offset `end`."""
        epoch = PartitionEpoch(Advance(self._source, self._position, str(end)), self._epoch)
        self._unsaved.append((self._pipeline.submit(chunk, epoch), end))
        self._position = str(end)

    def newly_saved(self) -> int | None:
        offset = None
        while self._unsaved and self._unsaved[0][0].done():
            receipt, end = self._unsaved.popleft()
            if receipt.exception() is None:
                self.is_lost |= not receipt.result()
                offset = end
        return None if self.is_lost else offset
