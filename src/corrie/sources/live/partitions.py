"""A Kafka partition that a collector has taken: how far it has read, and how far that is saved."""

from __future__ import annotations

import logging
from collections import deque
from concurrent.futures import Future

from corrie.sources.json_events import json_events
from corrie.stream.inlet import Inlet
from corrie.stream.partials import Advance, Hold

logger = logging.getLogger("corrie.sources")


class Partition:
    """Its position is the offset of the next message, in decimal."""

    def __init__(
        self, inlet: Inlet, source: str, origin: str, epoch: int, position: str | None
    ) -> None:
        self.is_lost = False
        self._inlet, self._source, self._origin = inlet, source, origin
        self._epoch, self._position = epoch, position
        self._unsaved: deque[tuple[Future[bool], int]] = deque()

    def resume(self, low: int, high: int, skips_backlog: bool) -> int:
        """The offset to read from, given those that the broker has."""
        if self._position is None:
            offset = high if skips_backlog else low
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
        chunk = json_events(list(filter(None, values)), self._origin, "message")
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
