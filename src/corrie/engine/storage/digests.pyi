from typing import final

from corrie.engine.base.memory import Buffer
from corrie.engine.storage.dataset import Dataset

@final
class Digests:
    def __init__(self, data: Dataset, name: str, suspects: Buffer | None) -> None: ...
    def absent_from(self, other: Digests) -> Buffer: ...
