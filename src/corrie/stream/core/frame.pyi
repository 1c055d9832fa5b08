from collections.abc import Sequence

class Frame:
    latest_micros: int
    def __init__(self, nodes: Sequence[object]) -> None: ...
