"""Events from Kafka values, each of which starts with the id of its schema.

A message is rejected only for its own fault. If its schema cannot be fetched or understood, the
whole batch fails with `SchemaUnavailable`, and is read again later.
"""

from __future__ import annotations

import io
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import groupby
from typing import Any, TypeAlias

from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.schema_registry.serde import SchemaId
from fastavro.schema import SchemaParseException, UnknownType

from corrie.runtime.masking import cause_of
from corrie.sources.events.json_events import JsonEvents
from corrie.sources.live.partitions import SchemaUnavailable
from corrie.sources.live.schemas.protobuf import ProtobufValues
from corrie.sources.live.schemas.registry import RegistrySettings, UnknownSchema
from corrie.stream.compiler.program import Path
from corrie.stream.model.partials import Chunk, Reject

_Read: TypeAlias = Callable[[Iterable[bytes], str], Chunk]

_PREFIX_BYTES = {0: 5, 1: 17}
"""By the first byte, which says whether an id or a GUID follows. No JSON starts with either."""
_ID_HEADER = "__value_schema_id"
_SHOWN_BYTES = 500


class RegisteredValues:
    """One thread uses it."""

    def __init__(self, settings: RegistrySettings, json: JsonEvents, paths: Sequence[Path]) -> None:
        self._json, self._fields = json, {str(path[0]) for path in paths}
        # A client keeps one form of each schema, and Protobuf's are needed compiled.
        self._registry, self._compiled_registry = settings.client(), settings.client()
        self._avro = AvroDeserializer(self._registry)
        self._readers: dict[bytes, _Read] = {b"": json.messages}

    @staticmethod
    def value_of(message: Any) -> bytes | None:
        """The value with its prefix, which a producer may have put in a header."""
        value: bytes | None = message.value()
        if value is None or not (headers := message.headers()):
            return value
        return bytes(dict(headers).get(_ID_HEADER) or b"") + value

    def messages(self, values: Iterable[bytes], origin: str) -> Chunk:
        rows, rejects = self._json.rows_of([]), list[Reject]()
        unknown: dict[bytes, _Read] = {}
        for prefix, run in groupby(values, _prefix):
            if (read := self._readers.get(prefix) or unknown.get(prefix)) is None:
                try:
                    read = self._readers[prefix] = self._reader(prefix)
                except UnknownSchema as error:
                    read = unknown[prefix] = partial(_rejected, str(error))
            chunk: Any = read(run, origin)
            if chunk.events:
                rows.merge(chunk.events)
                rows.non_events.extend(chunk.events.non_events)
            rejects += chunk.unreadable
        return Chunk(rows, None, rejects, origin)

    def _reader(self, prefix: bytes) -> _Read:
        (found := SchemaId("AVRO")).from_bytes(io.BytesIO(prefix))
        name = found.id if found.guid is None else str(found.guid)

        def fetch(registry: Any, **options: str) -> Any:
            get = registry.get_schema if found.guid is None else registry.get_schema_by_guid
            return get(name, **options)

        match fetch(self._registry).schema_type or "AVRO":
            case "JSON":
                return partial(self._json.messages, prefix_bytes=len(prefix))
            case "AVRO":
                return partial(self._decoded, self._avro, "Avro", name)
            case "PROTOBUF":
                schema = fetch(self._compiled_registry, fmt="serialized")
                try:
                    protobuf = ProtobufValues(schema, self._compiled_registry, self._fields)
                except SchemaUnavailable:
                    raise
                except Exception as error:
                    raise _unusable(name, cause_of(error)) from None
                return partial(self._decoded, protobuf.event, "Protobuf", name)
            case other:
                raise _unusable(name, f"its type is {other!r:.40}")

    def _decoded(
        self,
        decode: Callable[[bytes], object],
        format: str,
        schema_name: object,
        values: Iterable[bytes],
        origin: str,
    ) -> Chunk:
        events, rejects = [], []
        for value in values:
            try:
                events.append(decode(value))
            except SchemaUnavailable:
                raise
            except (SchemaParseException, UnknownType, UnknownSchema) as error:
                raise _unusable(schema_name, cause_of(error)) from None
            except Exception as error:
                reason = f"the message is not {format} of schema {schema_name}: "
                rejects.append(Reject(reason + cause_of(error)[:200], _shown(value), origin))
        return Chunk(self._json.rows_of(events), None, rejects, origin)


def _prefix(value: bytes) -> bytes:
    size = _PREFIX_BYTES.get(value[0], 0)
    return value[:size] if size <= len(value) else b""


def _rejected(reason: str, values: Iterable[bytes], origin: str) -> Chunk:
    return Chunk((), None, [Reject(reason, _shown(it), origin) for it in values], origin)


def _shown(value: bytes) -> str:
    return repr(value[:_SHOWN_BYTES])


def _unusable(name: object, cause: str) -> SchemaUnavailable:
    return SchemaUnavailable(f"schema {name} of the registry cannot be used: {cause:.200}")
