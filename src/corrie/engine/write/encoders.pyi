from collections.abc import Iterable, Iterator
from typing import final

from corrie.engine.write.input_batch import InputBatch
from corrie.engine.write.omissions import Omissions
from corrie.schema.shapes import Member, Reference, VectorForm

class Encoder:
    def __init__(self, shape: Reference, batch: InputBatch) -> None: ...
    def give_some(self, records: Iterator[object], if_absent: bool, batch_rows: int) -> int: ...

@final
class FieldEncoder:
    def __init__(
        self,
        position: int,
        field_type: int,
        target: Encoder | None,
        vector: VectorForm | None,
        member: Member | None,
    ) -> None: ...

@final
class WrapperEncoder(Encoder):
    def __init__(self, shape: Reference, batch: InputBatch, field: FieldEncoder) -> None: ...

@final
class LogicalEncoder(Encoder):
    def __init__(
        self, shape: Reference, batch: InputBatch, fields: Iterable[FieldEncoder]
    ) -> None: ...

@final
class StructEncoder(Encoder):
    def __init__(
        self,
        shape: Reference,
        batch: InputBatch,
        fields: Iterable[FieldEncoder],
        omissions: Omissions,
    ) -> None: ...

@final
class ElementsEncoder(Encoder):
    def __init__(
        self, shape: Reference, batch: InputBatch, element: Encoder, is_set: bool
    ) -> None: ...

@final
class MapEncoder(Encoder):
    def __init__(
        self, shape: Reference, batch: InputBatch, key: Encoder, value: Encoder
    ) -> None: ...
