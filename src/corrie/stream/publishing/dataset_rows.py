"""Converts a table's rows from the database's values to the Arrow that a producer takes."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from typing import Any

import pyarrow as pa

from corrie.schema.arrow.types import shape_of_arrow
from corrie.schema.derive import schemas_of
from corrie.schema.schemas import ObjectSchema, Schemas
from corrie.stream.databases.protocols import Columns
from corrie.stream.saving.catalog import Description, column_type
from corrie.stream.saving.tables import TableSpec, state_columns

_TYPES = {
    "text": pa.string(),
    "float": pa.float64(),
    "integer": pa.int64(),
    "time": pa.timestamp("us", "UTC"),
    "boolean": pa.bool_(),
}
_CONVERTERS: dict[Any, Callable[[Any], object]] = {
    pa.string(): str,
    pa.float64(): float,
    pa.int64(): int,
    pa.bool_(): bool,
}


def arrow_schema(spec: TableSpec, description: Description) -> pa.Schema:
    def type_of(name: str, default: str = "integer") -> pa.DataType:
        kinds = spec.expected.get(name, 0) | description.kinds.get(name, 0)
        if column_type(kinds) == "decimal":
            return pa.decimal128(38, description.places.get(name, 0))
        return _TYPES[column_type(kinds) or default]

    def column(name: str) -> pa.DataType:
        if spec.lists.get(name) == "top":
            value, label = type_of(f"{name}.value"), type_of(f"{name}.label", "text")
            return pa.list_(pa.struct([("value", value), ("label", label)]))
        return pa.list_(pa.int64()) if name in spec.lists else type_of(name)

    states = [(name, pa.binary()) for name in state_columns(spec.published_states, description)]
    return pa.schema([(name, column(name)) for name in spec.columns] + states)


def arrow_rows(schema: pa.Schema, rows: Columns) -> pa.RecordBatch:
    return pa.record_batch([_array(rows[it.name], it.type) for it in schema], schema=schema)


def has_columns(stored: Schemas, name: str, schema: pa.Schema) -> bool:
    return _fields(stored, name).keys() == set(schema.names)


def retyped_columns(stored: Schemas, name: str, schema: pa.Schema) -> set[str]:
    """The columns that the dataset has in another type."""
    found, fields = set(), _fields(stored, name)
    for column in schema:
        wanted = schemas_of([shape_of_arrow(pa.schema([column]), name)])
        field = _fields(wanted, name)[column.name]
        differs = any(stored.get(inner, it) != it for inner, it in wanted.items() if inner != name)
        if column.name in fields and (differs or fields[column.name] != field):
            found.add(column.name)
    return found


def _fields(schemas: Schemas, name: str) -> dict[str, object]:
    schema = schemas.get(name)
    return {it.name: it for it in schema.fields} if isinstance(schema, ObjectSchema) else {}


def _array(values: Sequence[Any], kind: pa.DataType) -> pa.Array:
    if pa.types.is_timestamp(kind) or pa.types.is_decimal(kind):
        return pa.array(values, pa.string()).cast(kind)
    if pa.types.is_list(kind):
        values = json.loads(f"[{','.join([value or 'null' for value in values])}]")
    try:
        return pa.array(values, kind)
    except (pa.ArrowException, TypeError):
        # The column has been widened, or the database returned booleans as integers.
        return pa.array([_converted(value, kind) for value in values], kind)


def _converted(value: Any, kind: pa.DataType) -> object:
    if value is None:
        return None
    if isinstance(value, list):
        return [_converted(entry, kind.value_type) for entry in value]
    if isinstance(value, dict):
        return {it.name: _converted(value[it.name], it.type) for it in kind}
    return _CONVERTERS[kind](value)
