from collections.abc import Callable, Container, Iterable

from corrie.engine.base.memory import Buffer
from corrie.engine.indexes.path_graph import Node
from corrie.engine.storage.dataset import Dataset
from corrie.schema.shapes import Logical

def build_equal(
    data: Dataset, type_name: str, level: int, nodes: tuple[Node, ...], path_count: int
) -> Buffer: ...
def build_ordered(data: Dataset, type_name: str, level: int, nodes: tuple[Node, ...]) -> Buffer: ...
def build_text(
    data: Dataset, type_name: str, level: int, nodes: tuple[Node, ...], folds: bool, splits: bool
) -> Buffer: ...
def joined_term(terms: Iterable[bytes]) -> bytes: ...
def logical_term(shape: Logical, value: object) -> bytes: ...
def term_reader(
    data: Dataset, nodes: tuple[Node, ...], path_count: int
) -> Callable[[int], list[list[bytes]]]: ...
def selected_in(
    data: Dataset,
    nodes: tuple[Node, ...],
    records: Iterable[int],
    sought: Container[bytes],
    path_count: int,
) -> list[tuple[int, int]]: ...
