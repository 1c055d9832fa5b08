"""Avro's schemas, as readers of what fastavro decodes.

fastavro converts Avro's own logical types. Kafka Connect names Debezium's in `connect.name`.
"""

from __future__ import annotations

from typing import Any

from corrie.replication.kafka.connect_schemas import (
    PLAIN,
    Schema,
    as_given,
    list_of,
    logical_schema,
    map_of,
    struct_of,
)

_ANY = Schema("json", as_given)
_PLAIN = PLAIN | {
    "enum": PLAIN["string"],
    "fixed": PLAIN["bytes"],
    "int": PLAIN["int32"],
    "long": PLAIN["int64"],
}
_DECODED_KINDS = {
    "date": "date",
    "decimal": "decimal",
    "local-timestamp-micros": "timestamp",
    "local-timestamp-millis": "timestamp",
    "time-micros": "time",
    "time-millis": "time",
    "timestamp-micros": "timestamptz",
    "timestamp-millis": "timestamptz",
    "uuid": "uuid",
}


def avro_schema(schema: Any, named: dict[str, Schema], namespace: str = "") -> Schema:
    """`named` gains the types that the schema declares. Any that it lacks is read as JSON."""
    if isinstance(schema, str):
        return _PLAIN.get(schema) or named.get(_full_name(schema, namespace), _ANY)
    if isinstance(schema, list):
        options = [avro_schema(it, named, namespace) for it in schema if it != "null"]
        return options[0] if len(options) == 1 else _ANY
    if "name" not in schema:
        return _declared(schema, named, namespace, "")
    name = _full_name(schema["name"], schema.get("namespace", namespace))
    named[name] = _declared(schema, named, name.rpartition(".")[0], name)
    return named[name]


def _declared(schema: Any, named: dict[str, Schema], namespace: str, name: str) -> Schema:
    if kind := _DECODED_KINDS.get(schema.get("logicalType")):
        return Schema(kind, as_given)
    parameters = schema.get("connect.parameters", {})
    if (logical := logical_schema(schema.get("connect.name", ""), parameters)) is not None:
        return logical
    match schema["type"]:
        case "record":
            members = {
                it["name"]: avro_schema(it["type"], named, namespace) for it in schema["fields"]
            }
            return struct_of(members, name)
        case "array":
            return list_of(avro_schema(schema["items"], named, namespace))
        case "map":
            return map_of(PLAIN["string"], avro_schema(schema["values"], named, namespace))
    return avro_schema(schema["type"], named, namespace)


def _full_name(name: str, namespace: str) -> str:
    return name if "." in name or not namespace else f"{namespace}.{name}"
