from collections.abc import Iterable
from typing import final

from corrie.engine.base.memory import Buffer
from corrie.engine.indexes.keys import KeyCodec
from corrie.engine.storage.dataset import Dataset

@final
class KeyIndex:
    has_repeats: bool
    def __init__(
        self, data: Dataset, type_name: str, parts: list[Buffer] | None = None
    ) -> None: ...
    def ordinals_of(self, codec: KeyCodec, keys: Iterable[object]) -> Buffer: ...
    def partition(self, ordinals: Buffer) -> tuple[Buffer, Buffer]: ...

def build_part(data: Dataset, type_name: str, level: int) -> Buffer: ...
