from collections.abc import Callable, Sequence
from typing import Any, final

from corrie.engine.base.refusal import Refused
from corrie.engine.write.input_batch import InputBatch

@final
class Column:
    def __init__(
        self,
        array: Any,
        path: str,
        null_refusal: Callable[[], Refused] | None,
        position: int,
        field_type: int,
        batch: InputBatch | None,
        children: Sequence[Column],
    ) -> None: ...
    def give_some(self, start: int, batch_rows: int) -> int: ...
