"""A blob that has been read and checked by itself, but not yet against any state."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from corrie.engine.base.memory import Buffer
from corrie.engine.blobs.header import BlobKind, Header
from corrie.engine.blobs.selection import Selection
from corrie.engine.storage.segment import Segment
from corrie.schema.schemas import Schema

MAGIC = 1030
PART_MAGIC = 1031
MAX_SHARDS = 1 << 16


@dataclass(frozen=True)
class Section:
    """One type's share of a blob: a base in a snapshot, a layer in a delta."""

    schema: Schema
    segment: Segment
    count: int
    """The records that it brings."""
    shard_count: int


class Blob(NamedTuple):
    kind: BlobKind
    name: str
    header: Header
    sections: dict[str, Section]
    selection: Selection | None = None

    @property
    def shard_counts(self) -> dict[str, int]:
        return {name: section.shard_count for name, section in self.sections.items()}


def changed_ordinals(layer: Segment) -> tuple[Buffer, Buffer]:
    """What a delta's layer removes and adds."""
    assert layer.removed is not None and layer.ordinals is not None
    return layer.removed, layer.ordinals
