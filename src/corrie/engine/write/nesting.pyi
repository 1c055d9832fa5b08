from collections.abc import Hashable
from typing import final

from corrie.engine.write.encoders import Encoder
from corrie.engine.write.input_batch import InputBatch
from corrie.schema.shapes import Reference

@final
class Nesting:
    def __init__(self) -> None: ...

@final
class NestedEncoder(Encoder):
    def __init__(
        self, shape: Reference, batch: InputBatch, nesting: Nesting, label: Hashable
    ) -> None: ...
    def complete(self, inner: Encoder) -> None: ...
