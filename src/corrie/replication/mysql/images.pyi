from collections.abc import Callable
from enum import IntEnum
from typing import Any, final

class Form(IntEnum):
    SIGNED = 0
    UNSIGNED = 1
    BITS = 2
    FLOAT = 3
    DECIMAL = 4
    YEAR = 5
    DATE = 6
    DATETIME = 7
    TIMESTAMP = 8
    TIME = 9
    BYTES = 10
    JSON = 11

@final
class Field:
    def __init__(
        self,
        form: Form,
        size: int,
        scale: int,
        is_in_old: bool,
        is_in_new: bool,
        convert: Callable[..., bytes] | None,
    ) -> None: ...

def decode(
    fields: list[Field], rows: bytes, old: bytes | None, new: bytes | None, is_partial: bool
) -> list[tuple[tuple[Any, ...] | None, tuple[Any, ...] | None]]: ...
def decimal_text(value: bytes, digits: int, scale: int) -> bytes: ...
