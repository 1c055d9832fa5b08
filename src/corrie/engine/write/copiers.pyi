from collections.abc import Iterable
from typing import final

from corrie.engine.storage.dataset import Dataset
from corrie.engine.storage.stack import TypeStack
from corrie.engine.views.readers import Reader
from corrie.engine.write.encoders import Encoder, FieldEncoder, MembersEncoder
from corrie.engine.write.input_batch import InputBatch
from corrie.schema.shapes import Reference

@final
class FieldCopier:
    def __init__(self, position: int, field_type: int, encoder: FieldEncoder) -> None: ...

@final
class ObjectCopier(Encoder):
    def __init__(
        self, shape: Reference, batch: InputBatch, source: TypeStack, fields: Iterable[FieldCopier]
    ) -> None: ...

@final
class MembersCopier(MembersEncoder):
    def __init__(
        self,
        shape: Reference,
        batch: InputBatch,
        source: TypeStack,
        keys: Encoder,
        values: Encoder | None = None,
    ) -> None: ...

@final
class ValueCopier(Encoder):
    def __init__(self, source: Dataset, reader: Reader, encoder: Encoder) -> None: ...
