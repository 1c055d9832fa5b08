from collections.abc import Callable
from typing import final

from corrie.stream.core.accumulator import Accumulator

@final
class Custom(Accumulator):
    def __init__(self, kind: type, on_error: Callable[[Exception], None]) -> None: ...
