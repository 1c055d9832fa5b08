from typing import final

from corrie.engine.storage.dataset import Dataset
from corrie.engine.storage.layout import TypeLayout
from corrie.engine.storage.stack import TypeStack
from corrie.engine.write.input_batch import Stage

@final
class Book:
    type: TypeLayout
    is_root: bool
    is_nested: bool
    limit: int
    stage: Stage
    preferred_shards: int
    orphan_count: int
    def __init__(
        self, stack: TypeStack, is_root: bool, is_nested: bool, preferred_shards: int
    ) -> None: ...

def count_holders(data: Dataset, books: list[Book]) -> None: ...
