from typing import final

from corrie.engine.base.memory import Buffer

@final
class SlotTable:
    def __init__(self, expected: int = 0, entries: Buffer | None = None) -> None: ...
    @property
    def entries(self) -> Buffer: ...
