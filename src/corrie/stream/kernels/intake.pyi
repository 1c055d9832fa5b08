from collections.abc import Callable, Iterable, Sequence
from typing import final

from corrie.stream.kernels.batches import Rows

MAX_FIELDS: int

@final
class EventBuffer:
    refusal: str | None
    def __init__(
        self,
        paths: Sequence[Sequence[str | int]],
        capacity: int = 0,
        on_filled: Callable[[], None] | None = None,
        check_usable: Callable[[], None] | None = None,
        decimal_paths: Iterable[Sequence[str | int]] = (),
    ) -> None: ...
    @property
    def filled(self) -> list[Rows]: ...
    def add_each(self, events: Iterable[object]) -> None: ...
    def seal(self) -> None: ...
    def recycle(self, rows: Rows) -> None: ...

class Intake:
    def __init__(self, buffer: EventBuffer) -> None: ...
    def add(self, event: object, /) -> None: ...

def never_free(thing: object) -> None: ...
