from typing import Any

UNCHANGED: object

def decode(message: bytes) -> tuple[Any, ...]: ...
