from corrie.engine.dataset import Dataset
from corrie.engine.index_paths import Route
from corrie.engine.keys import KeyCodec
from corrie.engine.memory import Buffer

def build_part(data: Dataset, type_name: str, level: int, paths: tuple[Route, ...]) -> Buffer: ...
def search(
    data: Dataset,
    type_name: str,
    paths: tuple[Route, ...],
    select: Route,
    parts: list[Buffer],
    codec: KeyCodec,
    key: object,
) -> Buffer: ...
