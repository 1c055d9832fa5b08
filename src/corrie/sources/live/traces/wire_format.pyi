from typing import Any, final

@final
class Shape:
    def __init__(self, descriptor: Any) -> None: ...
