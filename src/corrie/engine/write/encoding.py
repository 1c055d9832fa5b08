"""From shapes to what puts input in the batches: encoders for objects, and columns for Arrow."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from corrie.engine.base.refusal import Refused
from corrie.engine.write.arrow_input import Column
from corrie.engine.write.encoders import (
    ElementsEncoder,
    Encoder,
    FieldEncoder,
    LogicalEncoder,
    MapEncoder,
    StructEncoder,
    WrapperEncoder,
)
from corrie.engine.write.omissions import Omissions
from corrie.engine.write.type_index import TypeWriteIndex
from corrie.errors import SchemaError
from corrie.schema.schemas import Field, FieldType, ObjectSchema, targets
from corrie.schema.shapes import (
    LOGICAL_FIELDS,
    ListOf,
    Logical,
    MapOf,
    Member,
    Reference,
    Scalar,
    SetOf,
    Shape,
    Struct,
    Wrapper,
)

_NullRefusal = Callable[[], Refused] | None


class Encoding:
    def __init__(self, indexes: Mapping[str, TypeWriteIndex], omissions: Omissions) -> None:
        self._indexes, self._omissions = indexes, omissions
        self._encoders: dict[Struct, Encoder] = {}

    def encoder(self, shape: Struct) -> Encoder:
        encoder = self._encoders.get(shape)
        if encoder is None:
            if len(self._encoders) > 256:  # Arrow input brings a new shape each time.
                self._encoders.clear()
            encoder = self._encoders[shape] = self._encoder(shape)
        return encoder

    def column(self, shape: Struct, rows: Any) -> Column:
        return self._column(shape, rows, "", Refused.null_member)

    def _encoder(self, shape: Reference) -> Encoder:
        batch = self._index(shape).batch
        if isinstance(shape, MapOf):
            return MapEncoder(shape, batch, self._encoder(shape.key), self._encoder(shape.value))
        if isinstance(shape, ListOf | SetOf):
            element = self._encoder(shape.element)
            return ElementsEncoder(shape, batch, element, isinstance(shape, SetOf))
        fields = [
            FieldEncoder(position, part.type, None, part.vector, member)
            if isinstance(part, Scalar)
            else FieldEncoder(position, FieldType.REFERENCE, self._encoder(part), None, member)
            for position, part, member in self._fields(shape)
        ]
        if isinstance(shape, Wrapper):
            return WrapperEncoder(shape, batch, fields[0])
        if isinstance(shape, Logical):
            return LogicalEncoder(shape, batch, fields)
        return StructEncoder(shape, batch, fields, self._omissions)

    def _column(
        self, shape: Shape, array: Any, path: str, on_null: _NullRefusal, position: int = 0
    ) -> Column:
        if isinstance(shape, Scalar):
            return Column(array, path, on_null, position, shape.type, None, [])
        children = []
        if isinstance(shape, MapOf):
            for side, part in enumerate((shape.key, shape.value)):
                entries = array.values.field(side)
                children.append(self._column(part, entries, f"{path}[]", Refused.null_member))
        elif isinstance(shape, ListOf | SetOf):
            children = [self._column(shape.element, array.values, f"{path}[]", Refused.null_member)]
        else:
            for index, (at, field, member) in enumerate(self._fields(shape)):
                values = array if isinstance(shape, Wrapper) else array.field(index)
                step = f".{member.name}" if member else ""
                refusal = Refused.null_field if member and not member.nullable else None
                children.append(self._column(field, values, path + step, refusal, at))
        batch = self._index(shape).batch
        return Column(array, path, on_null, position, FieldType.REFERENCE, batch, children)

    def _index(self, shape: Reference) -> TypeWriteIndex:
        index = self._indexes.get(shape.name)
        members: tuple[Reference, ...] = ()
        if isinstance(shape, MapOf):
            members = shape.key, shape.value
        elif isinstance(shape, ListOf | SetOf):
            members = (shape.element,)
        if index is None or (
            members
            and (
                isinstance(index.type.schema, ObjectSchema)
                or targets(index.type.schema) != tuple(member.name for member in members)
            )
        ):
            raise _unknown(shape.name)
        return index

    def _fields(self, shape: Reference) -> Iterator[tuple[int, Shape, Member | None]]:
        """The position, shape and member of each field that an object type's shape gives."""
        parts: list[tuple[str, Shape, Member | None]]
        if isinstance(shape, Wrapper):
            parts = [("value", shape.scalar, None)]
        elif isinstance(shape, Logical):
            parts = [(field.name, Scalar(field.type), None) for field in LOGICAL_FIELDS[shape.kind]]
        else:
            assert isinstance(shape, Struct)
            parts = [
                (member.name, member.shape, member) for member in shape.members if member.stored
            ]
        stored = getattr(self._index(shape).type.schema, "fields", ())
        for name, part, member in parts:
            if isinstance(part, Scalar):
                field = Field(name, part.type)
            else:
                field = Field(name, FieldType.REFERENCE, part.name)
            if field not in stored:
                raise _unknown(f"{shape.name}.{name}")
            yield stored.index(field), part, member


def _unknown(name: str) -> SchemaError:
    return SchemaError(
        f"{name} is not in the producer's schemas in that form; give its class to Producer()"
    )
