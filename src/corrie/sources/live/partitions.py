"""A Kafka partition that a collector has taken: how far it has read, and how far that is saved."""

from __future__ import annotations

import logging
from collections import deque
from collections.abc import Collection
from concurrent.futures import Future
from typing import Any

from corrie.sources.live.json_texts import JsonTexts
from corrie.stream.inlet import Inlet
from corrie.stream.partials import Advance, Chunk, Hold

logger = logging.getLogger("corrie.sources")


def take_partitions(
    inlet: Inlet, url: str, topic: Any, numbers: Collection[int], skips_backlog: bool
) -> dict[int, Partition]:
    """Takes them by the topic's id, since another topic of the same name has other offsets."""
    names = {number: f"kafka:{topic.name}:{topic.topic_id}:{number}" for number in numbers}
    taken = inlet.take([url, *names.values()])
    # A partition or a topic that is made later has no backlog, only messages that are new. So the
    # URL has a position too: its first topic's id, and how many partitions had a backlog to skip.
    epoch, backlog = taken[url]
    if backlog is None:
        backlog = f"{topic.topic_id}:{len(topic.partitions) if skips_backlog else 0}"
        inlet.submit(Chunk(()), Hold(Advance(url, None, backlog), epoch))
    first_id, _, count = backlog.rpartition(":")
    skipping = range(int(count) if first_id == str(topic.topic_id) else 0)
    return {
        number: Partition(inlet, name, f"{topic.name}[{number}]", *taken[name], number in skipping)
        for number, name in names.items()
    }


class Partition:
    """Its position is the offset of the next message, in decimal."""

    def __init__(
        self,
        inlet: Inlet,
        source: str,
        origin: str,
        epoch: int,
        position: str | None,
        skips_backlog: bool,
    ) -> None:
        self.is_lost = False
        self._inlet, self._source, self._origin = inlet, source, origin
        self._epoch, self._position = epoch, position
        self._texts, self._skips_backlog = JsonTexts(inlet.members), skips_backlog
        self._unsaved: deque[tuple[Future[bool], int]] = deque()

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
                    *(self._origin, self._position, low, high, offset),
                )
        if str(offset) != self._position:
            self.add([], offset)
        return offset

    def add(self, values: list[bytes | None], end: int) -> None:
        """A message without a value deletes a key, and is no event."""
        chunk = self._texts.events(list(filter(None, values)), self._origin, "message")
        hold = Hold(Advance(self._source, self._position, str(end)), self._epoch)
        self._unsaved.append((self._inlet.submit(chunk, hold), end))
        self._position = str(end)

    def newly_saved(self) -> int | None:
        offset = None
        while self._unsaved and self._unsaved[0][0].done():
            outcome, end = self._unsaved.popleft()
            if outcome.exception() is None:
                self.is_lost |= not outcome.result()
                offset = end
        return None if self.is_lost else offset
