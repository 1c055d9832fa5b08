from typing import final

from corrie.engine.indexes.keys import KeyCodec

@final
class Operand:
    is_number: bool
    has_fixed_size: bool
    def __init__(self, codec: KeyCodec) -> None: ...
    def term_of(self, codec: KeyCodec, value: object) -> bytes: ...
