"""Events from Protobuf values, by classes that are made from the registry's schemas."""

from __future__ import annotations

import base64
import io
from collections.abc import Callable, Collection
from datetime import UTC, date
from decimal import Decimal
from typing import Any

from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer
from confluent_kafka.schema_registry.serde import SchemaId
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pool, json_format, message_factory
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.message import Message

_CONTEXT = SerializationContext("", MessageField.VALUE)
_WRAPPERS = ("Bool", "Bytes", "Double", "Float", "Int32", "Int64", "String", "UInt32", "UInt64")
_WELL_KNOWN: dict[str, Callable[[Any], object]] = {
    "google.protobuf.Timestamp": lambda it: it.ToDatetime(UTC),
    "google.protobuf.Duration": lambda it: it.seconds * 1e3 + it.nanos / 1e6,
    "google.type.Date": lambda it: date(it.year, it.month, it.day) if it.year and it.day else None,
    "confluent.type.Decimal": lambda it: Decimal(
        f"{int.from_bytes(it.value, signed=True)}e{-it.scale}"
    ),
    **{f"google.protobuf.{name}Value": lambda it: it.value for name in _WRAPPERS},
    **{
        f"google.protobuf.{it}": json_format.MessageToDict
        for it in ("Struct", "Value", "ListValue")
    },
}


class ProtobufValues:
    """Reads the values of one schema, which may have several types of message.

    It reads only the named `fields`, or all if that is `None`.
    """

    def __init__(self, schema: Any, registry: Any, fields: Collection[str] | None) -> None:
        self._registry, self._fields = registry, fields
        self._pool, self._added = descriptor_pool.DescriptorPool(), set[str]()
        self._file = self._add("registered", schema)
        self._readers: dict[tuple[int, ...], tuple[Any, list[Any]]] = {}

    def event(self, value: bytes) -> dict[str, object]:
        (prefix := SchemaId("PROTOBUF")).from_bytes(io.BytesIO(value))
        if (indexes := tuple(prefix.message_indexes)) not in self._readers:
            self._readers[indexes] = self._reader(indexes)
        deserialize, fields = self._readers[indexes]
        return _as_dict(deserialize(value, _CONTEXT), fields)

    def _reader(self, indexes: tuple[int, ...]) -> tuple[Any, list[Any]]:
        """The indexes lead to a type of message, through those in which it is declared."""
        names, choices = [self._file.package], self._file.message_type
        for index in indexes:
            if not 0 <= index < len(choices):
                raise ValueError(f"the schema has no message at {list(indexes)}")
            names, choices = [*names, choices[index].name], choices[index].nested_type
        kind = self._pool.FindMessageTypeByName(".".join(filter(None, names)))
        deserialize = ProtobufDeserializer(message_factory.GetMessageClass(kind))
        return deserialize, [
            it for it in kind.fields if self._fields is None or it.name in self._fields
        ]

    def _add(self, name: str, schema: Any) -> Any:
        for reference in schema.references or ():
            if reference.name not in self._added:
                found = self._registry.get_version(
                    reference.subject, reference.version, True, "serialized"
                )
                self._add(reference.name, found.schema)
        file = FileDescriptorProto.FromString(base64.b64decode(schema.schema_str))
        file.name = name
        self._add_file(file)
        return file

    def _add_file(self, file: Any) -> None:
        for name in file.dependency:
            if name not in self._added:
                # The registry lists no reference for the standard files, which the client has.
                standard = descriptor_pool.Default().FindFileByName(name)
                self._add_file(FileDescriptorProto.FromString(standard.serialized_pb))
        self._pool.Add(file)
        self._added.add(file.name)


def _as_dict(message: Any, fields: Collection[Any]) -> dict[str, object]:
    return {field.name: _member(message, field) for field in fields}


def _member(message: Any, field: Any) -> object:
    if field.has_presence and not field.has_default_value and not message.HasField(field.name):
        return None
    value = getattr(message, field.name)
    if isinstance(value, str | bytes | int | float | Message):
        return _plain(value, field)
    if field.message_type is not None and field.message_type.GetOptions().map_entry:
        of_values = field.message_type.fields_by_name["value"]
        return {key: _plain(it, of_values) for key, it in value.items()}
    return [_plain(it, field) for it in value]


def _plain(value: Any, field: Any) -> object:
    if field.enum_type is not None:
        named = field.enum_type.values_by_number.get(value)
        return str(value) if named is None else named.name
    if (kind := field.message_type) is None:
        return value
    convert = _WELL_KNOWN.get(kind.full_name)
    return _as_dict(value, kind.fields) if convert is None else convert(value)
