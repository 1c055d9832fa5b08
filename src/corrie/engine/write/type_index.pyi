from typing import final

from corrie.engine.storage.dataset import Dataset
from corrie.engine.storage.layout import TypeLayout
from corrie.engine.storage.stack import TypeStack
from corrie.engine.write.input_batch import InputBatch

@final
class TypeWriteIndex:
    type: TypeLayout
    is_root: bool
    is_nested: bool
    is_recursive: bool
    limit: int
    batch: InputBatch
    preferred_shards: int
    orphan_count: int
    def __init__(
        self,
        stack: TypeStack,
        *,
        is_root: bool,
        is_nested: bool,
        is_recursive: bool,
        is_rebuilt: bool,
        preferred_shards: int,
    ) -> None: ...

def count_referrers(data: Dataset, indexes: list[TypeWriteIndex]) -> None: ...
