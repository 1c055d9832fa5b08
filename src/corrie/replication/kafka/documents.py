"""From the bytes of a message's key or value to plain Python, with the schema if there is one."""

from __future__ import annotations

import json
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from typing import Any, Literal, TypeAlias

from corrie.errors import DataError
from corrie.replication.kafka.avro_schemas import avro_schema
from corrie.replication.kafka.connect_schemas import Schema, connect_schema
from corrie.replication.kafka.kinds import VALUE_ERRORS
from corrie.replication.kafka.settings import Settings

Document: TypeAlias = tuple[Any, Schema | None]
Part: TypeAlias = Literal["key", "value"]
Read: TypeAlias = Callable[[bytes | None, Any], Document]
"""Takes the key or the value, and its message. It raises `DataError` for what it cannot read."""

_SCHEMA, _PAYLOAD = b'{"schema":', b',"payload":'
_parse = json.JSONDecoder().decode
_parse_exactly = json.JSONDecoder(parse_float=Decimal).decode


def reader(settings: Settings, part: Part) -> Read:
    format = settings.key_format if part == "key" else settings.value_format
    decode = {
        "auto": _object_or_text if part == "key" else _object,
        "bytes": lambda it: (it, None),
        "int": _integer,
        "json": _json,
        "text": _text,
    }[format]

    def read(data: bytes | None, message: Any) -> Document:
        try:
            return (None, None) if data is None else decode(data)
        except VALUE_ERRORS as error:
            raise DataError(
                f"its {part} {error}; see {part}_format= and schema_registry="
            ) from None

    return _registered(settings, part, read) if settings.registry and format == "auto" else read


def _registered(settings: Settings, part: Part, otherwise: Read) -> Read:
    from corrie.sources.live.schemas.decoders import Decoder, Decoders, prefix_of, with_prefix

    assert settings.registry is not None
    decoders = Decoders(settings.registry)
    known: dict[bytes, tuple[Decoder, Schema | None]] = {}

    def read(data: bytes | None, message: Any) -> Document:
        if (data := with_prefix(data, message, part)) is None or not (prefix := prefix_of(data)):
            return otherwise(data, message)
        decoder, schema = known.get(prefix) or (decoders.fetch(prefix), None)
        value = decoder.decode(data)  # First, as it finds out whether the schema is valid.
        if schema is None and decoder.format == "Avro":
            schema = avro_schema(json.loads(decoder.schema_text), {})
        known[prefix] = decoder, schema
        return value, schema

    return read


def _text(data: bytes) -> Document:
    try:
        return data.decode(), None
    except UnicodeDecodeError:
        raise ValueError("is not text in UTF-8") from None


def _integer(data: bytes) -> Document:
    if len(data) not in (2, 4, 8):
        raise ValueError(f"has {len(data)} bytes, and an integer has 2, 4 or 8")
    return int.from_bytes(data, signed=True), None


def _object_or_text(data: bytes) -> Document:
    return _json(data) if data[:1] in (b"{", b"\0", b"\1") else _text(data)


def _object(data: bytes) -> Document:
    value, schema = _json(data)
    if schema is None and not isinstance(value, dict | None):
        raise ValueError("is not a JSON object")
    return value, schema


def _json(data: bytes) -> Document:
    if data.startswith(_SCHEMA + b"{") and data.endswith(b"}"):
        # As Kafka Connect writes it. Most of the message is the schema, which need not be parsed.
        head, _, payload = data.partition(_PAYLOAD)
        with suppress(ValueError):
            return _parse_exactly(payload[:-1].decode()), _schema_in(head[len(_SCHEMA) :])
    if data[:1] in (b"\0", b"\1"):
        raise ValueError("is binary, and starts like a schema's id")
    try:
        value = _parse(data.decode())
    except (ValueError, RecursionError):
        raise ValueError("is not JSON") from None
    match value:
        case {"schema": None | {"type": _} as schema, "payload": payload} if len(value) == 2:
            return payload, schema and _schema_in(json.dumps(schema).encode())
    return value, None


@lru_cache(256)
def _schema_in(text: bytes) -> Schema:
    try:
        return connect_schema(json.loads(text))
    except VALUE_ERRORS:
        raise ValueError("has a schema that is not one of Kafka Connect's") from None
