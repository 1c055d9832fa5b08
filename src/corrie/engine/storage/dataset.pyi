from collections.abc import Mapping
from typing import Any, final

from corrie.engine.storage.index_parts import Indexes
from corrie.engine.storage.layout import Layouts
from corrie.engine.storage.stack import TypeStack

@final
class Dataset:
    layouts: Layouts
    by_name: dict[str, TypeStack]
    indexes: Indexes
    def __init__(
        self, layouts: Layouts, stacks: Mapping[str, TypeStack], indexes: Indexes | None = None
    ) -> None: ...
    def replace(self, stacks: dict[str, TypeStack]) -> Dataset: ...
    def seen_as(self, layouts: Layouts) -> Dataset: ...
    def dump(self, name: str) -> dict[int, Any]: ...
