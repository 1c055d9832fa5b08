"""Decodes a protobuf message whose text may not be valid UTF-8.

Agents cut long values in the middle of a character, and copy raw bytes from requests. Protobuf
refuses the whole message for that. So such a message is read again with its text declared as bytes,
which is the same on the wire, and each bad byte becomes U+FFFD.
"""

from __future__ import annotations

from functools import cache
from typing import Any

from google.protobuf import descriptor_pool, message_factory
from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto
from google.protobuf.message import DecodeError, Message


def decoded(kind: Any, data: bytes) -> Any:
    """A message of the class `kind`. Raises DecodeError."""
    try:
        return kind.FromString(data)
    except DecodeError:
        raw = _raw_class(kind).FromString(data)
    _repair(raw, kind.DESCRIPTOR)
    return kind.FromString(raw.SerializeToString())


def _repair(raw: Any, descriptor: Any) -> None:
    for field, value in raw.ListFields():
        declared = descriptor.fields_by_number[field.number]
        if declared.message_type is not None:
            for child in [value] if isinstance(value, Message) else value:
                _repair(child, declared.message_type)
        elif declared.type == declared.TYPE_STRING and isinstance(value, bytes):
            if not value.isascii():
                setattr(raw, field.name, _valid(value))
        elif declared.type == declared.TYPE_STRING:
            value[:] = map(_valid, list(value))


def _valid(text: bytes) -> bytes:
    return text.decode(errors="replace").encode()


@cache
def _raw_class(kind: Any) -> Any:
    pool = descriptor_pool.DescriptorPool()
    _add_file(pool, kind.DESCRIPTOR.file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(kind.DESCRIPTOR.full_name))


def _add_file(pool: Any, file: Any) -> None:
    for dependency in file.dependencies:
        _add_file(pool, dependency)
    copy = FileDescriptorProto.FromString(file.serialized_pb)
    messages = list(copy.message_type)
    while messages:
        message = messages.pop()
        messages += message.nested_type
        for field in message.field:
            if field.type == FieldDescriptorProto.TYPE_STRING:
                field.type = FieldDescriptorProto.TYPE_BYTES
    pool.Add(copy)
