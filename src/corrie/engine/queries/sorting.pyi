from collections.abc import Iterable
from typing import final

from corrie.engine.base.memory import Buffer
from corrie.engine.queries.operands import Operand
from corrie.engine.storage.dataset import Dataset

@final
class SortKey:
    @staticmethod
    def stored(operand: Operand, is_descending: bool) -> SortKey: ...
    @staticmethod
    def computed(terms: Iterable[bytes], is_descending: bool) -> SortKey: ...

def sort(
    data: Dataset, type_name: str, ordinals: Buffer, keys: list[SortKey], limit: int | None
) -> Buffer: ...
