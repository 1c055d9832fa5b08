from corrie.engine.base.memory import Buffer
from corrie.engine.indexes.index_paths import Route
from corrie.engine.indexes.keys import KeyCodec
from corrie.engine.storage.dataset import Dataset

def build_part(
    data: Dataset, type_name: str, level: int, paths: tuple[Route, ...], folds: bool, splits: bool
) -> Buffer: ...
def number_term(codec: KeyCodec, value: object) -> bytes | None: ...
def search(
    data: Dataset,
    type_name: str,
    parts: list[Buffer],
    low: bytes,
    high: bytes | None,
    limit: int | None,
    *,
    is_descending: bool = False,
    keeps_ties: bool = False,
    may_repeat: bool = True,
) -> Buffer: ...
def estimate(parts: list[Buffer], low: bytes, high: bytes | None) -> int: ...
