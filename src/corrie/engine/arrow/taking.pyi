from collections.abc import Iterable
from typing import Any

from corrie.engine.base.memory import Buffer
from corrie.engine.indexes.key_index import KeyIndex
from corrie.engine.indexes.keys import KeyCodec

def find_each(index: KeyIndex, codec: KeyCodec, keys: Iterable[object]) -> Buffer: ...
def find_array(index: KeyIndex, array: Any) -> Buffer: ...
