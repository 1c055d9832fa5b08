"""What a checkpoint holds for Kafka, and whether a topic still goes on from it."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from corrie.replication.kafka.changes import Order
from corrie.replication.kafka.cluster import Topic
from corrie.replication.kafka.kinds import Kind
from corrie.store.format.position import Checkpoint, Position

_KIND = "kafka"


@dataclass(frozen=True)
class Bookmark:
    """Of one type."""

    topic: str
    topic_id: str | None
    choice: str
    offsets: list[int]
    """For each partition, that of the next message."""
    read_at: float
    """The partitions ended at `offsets` at this time."""
    key: list[str] = field(default_factory=list)
    columns: dict[str, Kind] = field(default_factory=dict)
    """It is empty until a message has said what they are."""
    newest: Order = (0, 0)
    truncates: dict[int, Order] = field(default_factory=dict)

    def is_of(self, topic: Topic) -> bool:
        """Brokers before Kafka 2.8 give topics no ids."""
        return None in (self.topic_id, topic.id) or self.topic_id == topic.id

    def obstacle(self, starts: list[int], ends: list[int]) -> str | None:
        """Why its own topic cannot go on from here, if that shows without reading it."""
        if len(ends) < len(self.offsets):
            return "it has lost partitions"
        for partition, offset in enumerate(self.padded(len(ends))):
            if starts[partition] > offset:
                return f"partition {partition} lost offset {offset} before that was read"
            if ends[partition] < offset:
                return f"partition {partition} now ends before offset {offset}"
        return None

    def padded(self, partition_count: int) -> list[int]:
        """A partition that was added is read from its very first message."""
        return self.offsets + [0] * (partition_count - len(self.offsets))


def bookmarks_in(checkpoint: Checkpoint | None) -> dict[str, Bookmark]:
    """By type. There are none in the checkpoint of another kind of source."""
    details = json.loads(checkpoint.details or "{}") if checkpoint else {}
    found = {}
    for name, fields in details["types"].items() if details.get("kind") == _KIND else ():
        truncates = {int(number): tuple(it) for number, it in fields["truncates"].items()}
        found[name] = replace(
            Bookmark(**fields), newest=tuple(fields["newest"]), truncates=truncates
        )
    return found


def checkpoint_of(bookmarks: Mapping[str, Bookmark]) -> Checkpoint:
    details = {"kind": _KIND, "types": {name: vars(it) for name, it in bookmarks.items()}}
    position = position_at({it.topic: it.offsets for it in bookmarks.values()}.values())
    return Checkpoint(position, json.dumps(details, separators=(",", ":")))


def position_at(offsets: Iterable[list[int]]) -> Position:
    """A sum shows progress, but not that any one message is in. So users get no positions."""
    return Position(_KIND, sum(map(sum, offsets)))
