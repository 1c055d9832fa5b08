from collections.abc import Sequence
from typing import final

from corrie.engine.storage.layout import Layouts
from corrie.schema.paths import KeyPart
from corrie.schema.shapes import Struct

@final
class KeyCodec:
    parts: tuple[KeyPart, ...]
    def __init__(self, layouts: Layouts, parts: Sequence[KeyPart]) -> None: ...
    @staticmethod
    def of(layouts: Layouts, shape: Struct) -> KeyCodec: ...
    def check(self, key: object) -> None: ...
    def describe(self) -> str: ...
