from typing import final

from corrie.engine.dataset import Dataset
from corrie.engine.layout import TypeLayout
from corrie.engine.memory import Buffer

@final
class Stage:
    def __init__(self, type: TypeLayout) -> None: ...
    @property
    def given_count(self) -> int: ...

def stage_copies(
    stages: list[Stage], source: Dataset, type: int, ordinals: Buffer, start: int, end: int
) -> None: ...
