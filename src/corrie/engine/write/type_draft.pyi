from typing import final

from corrie.engine.base.memory import Buffer
from corrie.engine.storage.dataset import Dataset
from corrie.engine.storage.segment import Segment
from corrie.engine.write.type_index import Book

@final
class Sheet:
    book: Book
    segment: Segment
    replaced: Buffer
    added: Buffer
    removed: Buffer
    def __init__(self, book: Book, is_strict: bool, is_renewed: bool) -> None: ...
    def open(self, prior: Dataset, data: Dataset, sheets: list[Sheet]) -> None: ...
    def take_staged(self) -> None: ...
    def commit(self) -> None: ...
    def abort(self) -> None: ...
