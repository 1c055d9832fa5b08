from typing import final

from corrie.stream.core.accumulator import Accumulator

@final
class Extreme(Accumulator):
    def __init__(self, greatest: bool) -> None: ...

@final
class Edge(Accumulator):
    def __init__(self, last: bool) -> None: ...

@final
class Top(Accumulator):
    def __init__(self, most: int) -> None: ...
