from corrie.engine.dataset import Dataset
from corrie.engine.index_paths import Route
from corrie.engine.keys import KeyCodec
from corrie.engine.memory import Buffer

def build_part(
    data: Dataset, type_name: str, level: int, paths: tuple[Route, ...], folds: bool, splits: bool
) -> Buffer: ...
def number_term(codec: KeyCodec, value: object) -> bytes | None: ...
def search(
    data: Dataset, type_name: str, parts: list[Buffer], low: bytes, high: bytes | None
) -> Buffer: ...
