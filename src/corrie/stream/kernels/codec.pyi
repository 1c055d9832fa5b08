from collections.abc import Iterable, Mapping
from typing import Any, final

from corrie.engine.base.memory import Buffer
from corrie.stream.kernels.accumulators import Accumulator
from corrie.stream.kernels.batches import Rows
from corrie.stream.kernels.frame import Frame
from corrie.stream.kernels.groups import Groups

def bucket_text(micros: int) -> str: ...
def buckets_of(groups: Groups, selection: Buffer) -> list[str]: ...
def keys_of(groups: Groups, selection: Buffer, parts: int) -> list[list[Any]]: ...
def measures_of(
    groups: Groups,
    selection: Buffer,
    frame: Frame,
    inputs: list[tuple[int, Accumulator, int]],
    outputs: list[tuple[int, int]],
) -> list[tuple[list[Any], int]]: ...
def listings_of(
    groups: Groups, selection: Buffer, accumulator: Accumulator, needs: int
) -> list[list[Any] | None]: ...

@final
class StateColumn:
    def __init__(self, ids: Mapping[int, int]) -> None: ...
    def values(self, groups: Groups, selection: Buffer) -> list[bytearray]: ...

def load(
    groups: Groups,
    rows: Iterable[tuple[Any, ...]],
    has_bucket: bool,
    booleans: list[bool],
    columns: list[StateColumn],
) -> None: ...
def pack(content: Groups | Rows) -> bytes: ...
def unpack(data: bytes, content: Groups | Rows) -> None: ...
