from collections.abc import Iterable
from typing import Any, final

from corrie.engine.storage.dataset import Dataset
from corrie.schema.shapes import Logical, Member, Reference, VectorForm, Wrapper

class Reader:
    shape: Any
    def __init__(self, shape: Reference, type_number: int) -> None: ...
    def read(self, data: Dataset, ordinal: int) -> Any: ...

@final
class Field:
    def __init__(
        self,
        member: Member | None,
        position: int,
        field_type: int,
        target: Reader | None,
        vector: VectorForm | None,
    ) -> None: ...

@final
class WrapperReader(Reader):
    def __init__(self, shape: Wrapper, type_number: int, field: Field) -> None: ...

@final
class LogicalReader(Reader):
    def __init__(self, shape: Logical, type_number: int, fields: Iterable[Field]) -> None: ...

class FieldsReader(Reader):
    def complete(self, fields: Iterable[Field]) -> None: ...

@final
class UnionReader(FieldsReader): ...

@final
class TupleReader(FieldsReader): ...

@final
class DictReader(FieldsReader): ...

class View: ...

def all_equal(these: Iterable[object], those: Iterable[object]) -> bool: ...
