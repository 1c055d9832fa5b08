from typing import final

from corrie.engine.indexes.index_paths import Route
from corrie.engine.storage.dataset import Dataset

@final
class Walk:
    def __init__(
        self, data: Dataset, type_name: str, paths: tuple[Route, ...], select: Route = ()
    ) -> None: ...
