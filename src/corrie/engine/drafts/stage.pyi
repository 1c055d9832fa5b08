from typing import final

from corrie.engine.base.memory import Buffer
from corrie.engine.storage.dataset import Dataset
from corrie.engine.storage.layout import TypeLayout

@final
class Stage:
    def __init__(self, type: TypeLayout) -> None: ...
    @property
    def given_count(self) -> int: ...

def stage_copies(
    stages: list[Stage], source: Dataset, type: int, ordinals: Buffer, start: int, end: int
) -> None: ...
