from typing import final

from corrie.stream.kernels.accumulators import Accumulator

@final
class MinOrMax(Accumulator):
    def __init__(self, greatest: bool) -> None: ...

@final
class FirstOrLast(Accumulator):
    def __init__(self, last: bool) -> None: ...

@final
class Top(Accumulator):
    def __init__(self, most: int) -> None: ...
