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
def hash_of(codec: KeyCodec, key: object) -> int | None: ...
def estimate(parts: list[Buffer], hash: int) -> int: ...
def candidates(
    data: Dataset, type_name: str, parts: list[Buffer], hash: int, limit: int | None
) -> Buffer: ...
