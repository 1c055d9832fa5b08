from collections.abc import Iterable
from typing import Any

from corrie.engine.key_index import KeyIndex
from corrie.engine.keys import KeyCodec
from corrie.engine.memory import Buffer

def find_each(index: KeyIndex, codec: KeyCodec, keys: Iterable[object]) -> Buffer: ...
def find_array(index: KeyIndex, array: Any) -> Buffer: ...
