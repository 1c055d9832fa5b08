from collections.abc import Iterable
from typing import final

from corrie.engine.base.memory import Buffer
from corrie.engine.storage.layout import TypeLayout

@final
class Block:
    type: TypeLayout
    widths: tuple[int, ...]
    slot_count: int
    rows: Buffer
    runs: tuple[Buffer | None, ...]
    size_bytes: int
    def __init__(
        self,
        type: TypeLayout,
        widths: Iterable[int],
        slot_count: int,
        rows: Buffer,
        runs: Iterable[Buffer | None],
    ) -> None: ...
    def seen_as(self, type: TypeLayout) -> Block: ...
