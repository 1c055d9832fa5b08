"""From shapes to the readers of one set of schemas."""

from __future__ import annotations

from corrie.engine.indexes.keys import KeyCodec
from corrie.engine.storage.layout import Layouts
from corrie.engine.views.containers import ListView, MapView, SetView
from corrie.engine.views.members import MembersReader
from corrie.engine.views.plain import to_object
from corrie.engine.views.readers import (
    DictReader,
    Field,
    LogicalReader,
    Reader,
    TupleReader,
    UnionReader,
    WrapperReader,
)
from corrie.engine.views.records import RecordReader
from corrie.engine.views.view_classes import view_class
from corrie.errors import SchemaError
from corrie.schema.binding import bind
from corrie.schema.paths import KeyPart, key_path
from corrie.schema.schemas import FieldType, ObjectSchema
from corrie.schema.shapes import (
    LOGICAL_FIELDS,
    ListOf,
    Logical,
    LogicalKind,
    MapOf,
    Member,
    Reference,
    Scalar,
    SetOf,
    Shape,
    Struct,
    UnionOf,
    Unloaded,
    Wrapper,
    key_fields,
)

_UNLOADED = -1
_SPELT_SEVERAL_WAYS = (LogicalKind.DECIMAL, LogicalKind.JSON)


def record_reader(
    layouts: Layouts, type_name: str, model: type | None = None, *, is_narrowed: bool = False
) -> Reader:
    key = (Reader, type_name, model)
    reader: Reader | None = layouts.compiled.get(key)
    if reader is None:
        shape = bind(layouts.schemas, type_name, model, allow_absent=is_narrowed)
        reader = layouts.compiled[key] = reader_of(layouts, shape)
    return reader


def reader_of(layouts: Layouts, shape: Reference) -> Reader:
    """For a shape within one that `record_reader` bound."""
    reader: Reader | None = layouts.compiled.get(shape)
    if reader is None:
        reader = layouts.compiled[shape] = _Compiler(layouts).reader(shape)
    return reader


def field_position(layouts: Layouts, type_name: str, field_name: str) -> int:
    schema = layouts.schemas[type_name]
    assert isinstance(schema, ObjectSchema)
    return [field.name for field in schema.fields].index(field_name)


class _Compiler:
    def __init__(self, layouts: Layouts) -> None:
        self._layouts = layouts
        # A reader is entered here before its members are compiled, as one may lead back to it.
        self._readers: dict[Reference, Reader] = {}

    def reader(self, shape: Reference) -> Reader:
        if shape in self._readers:
            return self._readers[shape]
        if isinstance(shape, Unloaded):
            return Reader(shape, _UNLOADED)
        number = self._layouts.by_name[shape.name].number
        if isinstance(shape, Wrapper):
            return WrapperReader(shape, number, self._field(shape.name, "value", shape.scalar))
        if isinstance(shape, Logical):
            parts = LOGICAL_FIELDS[shape.kind]
            fields = [self._field(shape.name, part.name, Scalar(part.type)) for part in parts]
            return LogicalReader(shape, number, fields)
        if isinstance(shape, UnionOf):
            union = self._readers[shape] = UnionReader(shape, number)
            union.complete([self._member(shape.name, option) for option in shape.options])
            return union
        if isinstance(shape, Struct) and shape.reads_as is not None:
            kind = TupleReader if shape.reads_as is tuple else DictReader
            plain = self._readers[shape] = kind(shape, number)
            plain.complete([self._member(shape.name, it) for it in shape.members if it.declared])
            return plain
        if isinstance(shape, Struct):
            records = self._readers[shape] = RecordReader(shape, number)
            fields = [self._member(shape.name, member) for member in shape.members]
            records.complete(fields, view_class(shape), to_object)
            return records
        members = self._readers[shape] = MembersReader(shape, number)
        if isinstance(shape, ListOf):
            members.complete(ListView, self.reader(shape.element))
        elif isinstance(shape, SetOf):
            codec = self._hash_key(shape, shape.element)
            members.complete(SetView, self.reader(shape.element), None, codec)
        else:
            codec = self._hash_key(shape, shape.key)
            members.complete(MapView, self.reader(shape.key), self.reader(shape.value), codec)
        return members

    def _member(self, type_name: str, member: Member) -> Field:
        if not member.stored:
            return Field(member, -1, FieldType.REFERENCE, None, None)
        return self._field(type_name, member.name, member.shape, member)

    def _field(self, owner: str, name: str, shape: Shape, member: Member | None = None) -> Field:
        position = field_position(self._layouts, owner, name)
        if isinstance(shape, Scalar):
            return Field(member, position, shape.type, None, shape.vector)
        return Field(member, position, FieldType.REFERENCE, self.reader(shape), None)

    def _hash_key(self, collection: SetOf | MapOf, member: Reference) -> KeyCodec | None:
        """A codec if equal members always have equal hash keys. Otherwise lookups must scan."""
        part: Scalar | Logical
        if isinstance(member, Wrapper) and member.scalar.vector is None:
            if member.scalar.type in (FieldType.FLOAT, FieldType.DOUBLE):
                return None
            part, names = member.scalar, ["value"]
        elif isinstance(member, Logical) and member.kind not in _SPELT_SEVERAL_WAYS:
            part, names = member, [field.name for field in key_fields(member.kind)]
        else:
            return None
        schemas = self._layouts.schemas
        try:
            paths = tuple(key_path(schemas, member.name, path) for path in collection.hash_key)
        except SchemaError:
            return None
        if paths != tuple(key_path(schemas, member.name, name) for name in names):
            return None
        return KeyCodec(self._layouts, [KeyPart("", part, paths)])
