from collections.abc import Iterable
from typing import final

from corrie.engine.base.memory import Buffer
from corrie.engine.storage.layout import TypeLayout
from corrie.engine.storage.segment import Segment

@final
class TypeStack:
    type: TypeLayout
    segments: tuple[Segment, ...]
    count: int
    def __init__(
        self,
        type: TypeLayout,
        segments: Iterable[Segment],
        count: int,
        like: TypeStack | None = None,
    ) -> None: ...
    @staticmethod
    def empty(type: TypeLayout) -> TypeStack: ...
    def ordinals(self) -> Buffer: ...
    def limit(self) -> int: ...
    def partition(self, ordinals: Buffer) -> tuple[Buffer, Buffer]: ...
    def rows(self, ordinals: Buffer) -> Buffer: ...
    def rows_by_slot(self, ordinals: Buffer, slot_count: int, shard_count: int = 1) -> Buffer: ...
