from typing import final

from corrie.engine.dataset import Dataset
from corrie.engine.memory import Buffer

@final
class Stage:
    given_count: int

def stage_copies(
    stages: list[Stage], source: Dataset, type: int, ordinals: Buffer, start: int, end: int
) -> None: ...
