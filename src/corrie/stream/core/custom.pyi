from collections.abc import Callable

from corrie.stream.core.accumulator import Accumulator

class Custom(Accumulator):
    def __init__(self, kind: type, on_error: Callable[[Exception], None]) -> None: ...
