from collections.abc import Sequence
from typing import final

from corrie.engine.base.memory import Buffer
from corrie.engine.base.slots import SlotTable
from corrie.engine.storage.block import Block
from corrie.engine.storage.layout import TypeLayout

@final
class Segment:
    blocks: tuple[Block, ...]
    populated: Buffer | None
    ordinals: Buffer | None
    removed: Buffer | None
    rows: SlotTable | None
    row_count: int
    weight: int
    limit: int
    size_bytes: int
    @staticmethod
    def base(blocks: Sequence[Block], row_count: int, populated: Buffer | None) -> Segment: ...
    @staticmethod
    def layer(
        block: Block, ordinals: Buffer, removed: Buffer, rows: SlotTable | None = None
    ) -> Segment: ...
    def seen_as(self, type: TypeLayout) -> Segment: ...
