from collections.abc import Callable
from enum import IntEnum
from typing import final

from corrie.engine.base.memory import Buffer
from corrie.engine.indexes.walking import Walk
from corrie.engine.queries.operands import Operand
from corrie.engine.storage.dataset import Dataset

class Truth(IntEnum):
    FALSE = 0
    UNKNOWN = 1
    TRUE = 2

@final
class Comparison:
    def __init__(
        self, operand: Operand, bounds: list[bytes], if_null: Truth, if_nan: Truth
    ) -> None: ...

class Test: ...

@final
class FieldTest(Test):
    def __init__(self, data: Dataset, comparison: Comparison) -> None: ...

@final
class MemberTest(Test):
    def __init__(self, walk: Walk, comparisons: list[Comparison]) -> None: ...

@final
class PythonTest(Test):
    def __init__(self, truth_of: Callable[[int], Truth]) -> None: ...

@final
class Filter:
    def __init__(
        self, data: Dataset, type_name: str, clauses: list[tuple[list[Test], bool]]
    ) -> None: ...
    def run(self, candidates: Buffer) -> Buffer: ...
    def resume(
        self, candidates: Buffer | None, at: int, limit: int | None
    ) -> tuple[Buffer, int]: ...
