from collections.abc import Callable, Sequence
from typing import final

class Accumulator:
    offset: int
    value_node: int
    companion_node: int
    @property
    def size(self) -> int: ...

class Count(Accumulator): ...

@final
class Sum(Accumulator): ...

@final
class Histogram(Count):
    def __init__(self, edges: Sequence[float]) -> None: ...

@final
class Custom(Accumulator):
    def __init__(self, kind: type, on_error: Callable[[Exception], None]) -> None: ...
