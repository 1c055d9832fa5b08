from collections.abc import Sequence
from typing import final

from corrie.stream.core.accumulator import Accumulator

class Count(Accumulator): ...

@final
class Sum(Accumulator): ...

@final
class Histogram(Count):
    def __init__(self, edges: Sequence[float]) -> None: ...
