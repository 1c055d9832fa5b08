from collections.abc import Iterable

from corrie.engine.base.memory import Buffer
from corrie.engine.indexes.index_paths import Route
from corrie.engine.indexes.keys import KeyCodec
from corrie.engine.storage.dataset import Dataset

def build_part(data: Dataset, type_name: str, level: int, paths: tuple[Route, ...]) -> Buffer: ...
def search(
    data: Dataset,
    type_name: str,
    paths: tuple[Route, ...],
    select: Route,
    parts: list[Buffer],
    codec: KeyCodec,
    key: object,
    limit: int | None,
) -> Buffer: ...
def hashes_of(codec: KeyCodec, keys: Iterable[object]) -> Buffer: ...
def estimate(parts: list[Buffer], hashes: Buffer) -> int: ...
def candidates(
    data: Dataset, type_name: str, parts: list[Buffer], hashes: Buffer, limit: int | None
) -> Buffer: ...
