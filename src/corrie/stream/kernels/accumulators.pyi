from collections.abc import Callable, Sequence
from typing import final

class Accumulator:
    offset: int
    value_node: int
    companion_node: int
    @property
    def size(self) -> int: ...

class Count(Accumulator): ...

class Sum(Accumulator):
    def __init__(self, is_decimal: bool = False) -> None: ...

@final
class WeightedCount(Sum): ...

@final
class Histogram(Count):
    def __init__(self, edges: Sequence[float], is_weighted: bool) -> None: ...

@final
class Custom(Accumulator):
    def __init__(self, kind: type, on_error: Callable[[Exception], None]) -> None: ...
