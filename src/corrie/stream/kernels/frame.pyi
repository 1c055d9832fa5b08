from collections.abc import Sequence
from typing import final

@final
class Frame:
    latest_micros: int
    def __init__(self, nodes: Sequence[object]) -> None: ...
