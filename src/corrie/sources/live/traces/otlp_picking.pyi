from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, final

from corrie.stream.compiler.program import Path
from corrie.stream.kernels.batches import Rows

_Values: TypeAlias = Callable[[bytes], tuple[object, ...]]

GIST_FIELDS: tuple[str, ...]

@final
class SpanPicker:
    def __init__(
        self,
        descriptor: Any,
        paths: Sequence[Path],
        keys: Any,
        of_resource: _Values,
        of_gist: _Values,
        of_trace_state: _Values,
    ) -> None: ...
    def read(self, body: bytes) -> Rows | None: ...
