from collections.abc import Sequence
from typing import Any, final

from corrie.engine.write.encoders import Encoder
from corrie.engine.write.input_batch import InputBatch

@final
class Column:
    value_count: int
    @staticmethod
    def of_values(values: list[Any], place: Any, encoder: Encoder) -> Column: ...
    def __init__(
        self,
        array: Any,
        place: Any,
        field_type: int,
        batch: InputBatch | None,
        children: Sequence[Column],
    ) -> None: ...
    def give_some(self, start: int, batch_rows: int) -> int: ...
