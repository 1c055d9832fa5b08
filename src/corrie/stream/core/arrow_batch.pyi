from collections.abc import Sequence
from typing import final

from corrie.stream.core.rows import Events

NANOS: dict[str, int]

@final
class ArrowBatch(Events):
    def __init__(self, count: int, columns: Sequence[tuple[str, object]]) -> None: ...
