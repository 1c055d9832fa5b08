from collections.abc import Callable, Iterable, Iterator
from typing import Any, final

from corrie.engine.write.input_batch import InputBatch
from corrie.engine.write.omissions import Omissions
from corrie.engine.write.option_choice import OptionChooser
from corrie.schema.shapes import Member, Reference

class Encoder:
    shape: Reference
    stores_null: bool
    def __init__(self, shape: Reference, batch: InputBatch) -> None: ...
    def give_some(self, records: Iterator[object], if_absent: bool, batch_rows: int) -> int: ...

@final
class FieldEncoder:
    def __init__(
        self,
        position: int,
        field_type: int,
        target: Encoder | None,
        convert: Callable[[Any], object] | None,
        member: Member | None,
    ) -> None: ...

@final
class WrapperEncoder(Encoder):
    def __init__(self, shape: Reference, batch: InputBatch, field: FieldEncoder) -> None: ...

@final
class LogicalEncoder(Encoder):
    def __init__(
        self,
        shape: Reference,
        batch: InputBatch,
        fields: Iterable[FieldEncoder],
        convert: Callable[[Any], object] | None,
        omissions: Omissions,
    ) -> None: ...

@final
class UnionEncoder(Encoder):
    def __init__(
        self,
        shape: Reference,
        batch: InputBatch,
        options: Iterable[FieldEncoder],
        chooser: OptionChooser | None,
    ) -> None: ...

@final
class TupleEncoder(Encoder):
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
        refuses_subclasses: bool,
    ) -> None: ...

class MembersEncoder(Encoder):
    def __init__(self, shape: Reference, batch: InputBatch) -> None: ...

@final
class ElementsEncoder(MembersEncoder):
    def __init__(
        self, shape: Reference, batch: InputBatch, element: Encoder, is_set: bool
    ) -> None: ...

@final
class MapEncoder(MembersEncoder):
    def __init__(
        self, shape: Reference, batch: InputBatch, key: Encoder, value: Encoder
    ) -> None: ...
