"""Decoders for the keys and values of Kafka's messages, each of which starts with its schema's id.

A `DataError` is the message's own fault. If its schema cannot be fetched or understood, the error
is `SchemaUnavailable`, and the message is to be read again later.
"""

from __future__ import annotations

import io
import json
from collections.abc import Callable, Collection
from typing import Any, Literal, NamedTuple

from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.schema_registry.serde import SchemaId
from fastavro.schema import SchemaParseException, UnknownType

from corrie.errors import DataError
from corrie.runtime.masking import cause_of
from corrie.sources.live.partitions import SchemaUnavailable
from corrie.sources.live.schemas.protobuf import ProtobufValues
from corrie.sources.live.schemas.registry import RegistrySettings, UnknownSchema

_PREFIX_BYTES = {0: 5, 1: 17}
"""By the first byte, which says whether an id or a GUID follows. No JSON starts with either."""


class Decoder(NamedTuple):
    format: Literal["Avro", "JSON", "Protobuf"]
    schema_name: object
    schema_text: str
    read: Callable[[bytes], object]

    def decode(self, data: bytes) -> object:
        try:
            return self.read(data)
        except SchemaUnavailable:
            raise
        except (SchemaParseException, UnknownType, UnknownSchema) as error:
            raise _unusable(self.schema_name, cause_of(error)) from None
        except Exception as error:
            what = f"{self.format} of schema {self.schema_name}"
            raise DataError(f"the message is not {what}: {cause_of(error):.200}") from None


class Decoders:
    """One thread uses it. `fields` are those that are needed of a Protobuf message."""

    def __init__(self, settings: RegistrySettings, fields: Collection[str] | None = None) -> None:
        self._fields = fields
        # A client keeps one form of each schema, and Protobuf's are needed compiled.
        self._registry, self._compiled_registry = settings.client(), settings.client()
        self._avro = AvroDeserializer(self._registry)

    def fetch(self, prefix: bytes) -> Decoder:
        """Raises `UnknownSchema` if the registry has none with that id."""
        (found := SchemaId("AVRO")).from_bytes(io.BytesIO(prefix))
        name = found.id if found.guid is None else str(found.guid)

        def fetch(registry: Any, **options: str) -> Any:
            get = registry.get_schema if found.guid is None else registry.get_schema_by_guid
            return get(name, **options)

        schema = fetch(self._registry)
        text = schema.schema_str
        match schema.schema_type or "AVRO":
            case "JSON":
                return Decoder("JSON", name, text, lambda it: json.loads(it[len(prefix) :]))
            case "AVRO":
                return Decoder("Avro", name, text, self._avro)
            case "PROTOBUF":
                compiled = fetch(self._compiled_registry, fmt="serialized")
                try:
                    protobuf = ProtobufValues(compiled, self._compiled_registry, self._fields)
                except SchemaUnavailable:
                    raise
                except Exception as error:
                    raise _unusable(name, cause_of(error)) from None
                return Decoder("Protobuf", name, text, protobuf.event)
            case other:
                raise _unusable(name, f"its type is {other!r:.40}")


def with_prefix(data: bytes | None, message: Any, part: Literal["key", "value"]) -> bytes | None:
    """The message's key or value with its prefix, which a producer may have put in a header."""
    if data is None or not (headers := message.headers()):
        return data
    return bytes(dict(headers).get(f"__{part}_schema_id") or b"") + data


def prefix_of(data: bytes) -> bytes:
    """It is empty if there is none."""
    size = _PREFIX_BYTES.get(data[0], 0) if data else 0
    return data[:size] if size <= len(data) else b""


def _unusable(name: object, cause: str) -> SchemaUnavailable:
    return SchemaUnavailable(f"schema {name} of the registry cannot be used: {cause:.200}")
