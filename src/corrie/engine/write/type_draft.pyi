from typing import final

from corrie.engine.base.memory import Buffer
from corrie.engine.storage.dataset import Dataset
from corrie.engine.storage.segment import Segment
from corrie.engine.write.type_index import TypeWriteIndex

@final
class TypeDraft:
    index: TypeWriteIndex
    segment: Segment
    replaced: Buffer
    added: Buffer
    removed: Buffer
    def __init__(self, index: TypeWriteIndex, is_strict: bool, is_renewed: bool) -> None: ...
    def open(self, prior: Dataset, data: Dataset, drafts: list[TypeDraft]) -> None: ...
    def take_staged(self) -> None: ...
    def commit(self) -> None: ...
    def abort(self) -> None: ...
