from corrie.stream.core.accumulator import Accumulator

class Extreme(Accumulator):
    def __init__(self, greatest: bool) -> None: ...

class Edge(Accumulator):
    def __init__(self, last: bool) -> None: ...

class Top(Accumulator):
    def __init__(self, most: int) -> None: ...
