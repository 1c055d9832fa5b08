from typing import Any

UNCHANGED: object

def decode(messages: list[bytes]) -> list[tuple[Any, ...]]: ...
