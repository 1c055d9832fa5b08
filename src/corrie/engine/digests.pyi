from typing import final

from corrie.engine.dataset import Dataset
from corrie.engine.memory import Buffer

@final
class Digests:
    def __init__(self, data: Dataset, name: str, suspects: Buffer | None) -> None: ...
    def absent_from(self, other: Digests) -> Buffer: ...
