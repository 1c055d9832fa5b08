"""A DataFrame's columns as a table's keys. A column that could never match is refused."""

from __future__ import annotations

from collections.abc import Sequence
from decimal import Decimal
from typing import Any, TypeAlias
from uuid import UUID

import pyarrow as pa
from pyspark.errors import AnalysisException
from pyspark.sql import Column, DataFrame, functions
from pyspark.sql import types as sql

from corrie.engine.arrow.keys import key_values
from corrie.engine.tables.table import Table
from corrie.errors import UsageError
from corrie.schema.paths import KeyPart
from corrie.schema.schemas import FieldType
from corrie.schema.shapes import Logical, LogicalKind, Scalar

On: TypeAlias = str | Column | Sequence[str | Column]

_INTEGERS = "an integer", (sql.IntegralType,)
_FLOATS = "a float", (sql.IntegralType, sql.FloatType, sql.DoubleType)
_TEXTS = "a string", (sql.StringType, sql.CharType, sql.VarcharType)
_INSTANTS = "a timestamp", (sql.TimestampType,)
_SCALARS = {
    FieldType.FLOAT: _FLOATS,
    FieldType.DOUBLE: _FLOATS,
    FieldType.BOOLEAN: ("a boolean", (sql.BooleanType,)),
    FieldType.STRING: _TEXTS,
    FieldType.BYTES: ("binary", (sql.BinaryType,)),
}
_LOGICALS = {
    LogicalKind.DATETIME: ("a timestamp", (sql.TimestampType, sql.TimestampNTZType)),
    LogicalKind.DURATION: ("a day-time interval", (sql.DayTimeIntervalType,)),
    LogicalKind.DECIMAL: ("a decimal", (sql.DecimalType,)),
    LogicalKind.DATE: ("a date", (sql.DateType,)),
    LogicalKind.UUID: _TEXTS,
    LogicalKind.ENUM: _TEXTS,
    LogicalKind.JAVA_INSTANT: _INSTANTS,
    LogicalKind.JAVA_DATE: _INSTANTS,
    LogicalKind.TIME: _TEXTS,
    LogicalKind.TEXT: _TEXTS,
    LogicalKind.WIDE_INTEGER: ("decimal(20,0)", (sql.IntegralType, sql.DecimalType)),
}


def key_columns(frame: DataFrame, table: Table[Any], on: On | None) -> list[Column]:
    name, parts = table.schema.name, table.key_parts
    given = [part.name for part in parts] if on is None else on
    given = list(given) if isinstance(given, list | tuple) else [given]
    wanted = f"{name} has the key ({', '.join(part.name for part in parts)})"
    if len(given) != len(parts) or not all(isinstance(it, str | Column) for it in given):
        raise UsageError(f"{wanted}, so on= takes a column for each part, not {on!r:.60}")
    columns = [functions.col(it) if isinstance(it, str) else it for it in given]
    try:
        fields = frame.select(*columns).schema.fields
    except AnalysisException as error:
        cause = str(error).partition("\n")[0]
        raise UsageError(f"{wanted}; name the columns that hold it in on=: {cause}") from None
    first = next(iter(table), None)
    samples = first if isinstance(first, tuple) else [first] * len(parts)
    for part, field, sample in zip(parts, fields, samples, strict=True):
        words, accepted = _accepted(part)
        fits = isinstance(field.dataType, accepted)
        if isinstance(sample, Decimal) and sample.is_finite():
            # A decimal is stored as it is spelt, so 1.5 and 1.50 are two keys.
            scale = max(0, -int(sample.as_tuple().exponent))
            words, fits = f"decimal(38,{scale})", fits and field.dataType.scale == scale
        if not fits:
            raise UsageError(
                f"{field.name} is of type {field.dataType.simpleString()}, which never equals "
                f"{name}.{part.name}; cast it to {words} in on="
            )
    return columns


def keys_of(table: Table[Any], columns: Sequence[pa.Array]) -> Any:
    """The keys for `Table.take`. A single column stays Arrow, which avoids Python objects."""
    parts = [
        [_uuid(text) for text in column.to_pylist()] if _is_uuid(part) else column
        for part, column in zip(table.key_parts, columns, strict=True)
    ]
    if len(parts) == 1:
        return parts[0]
    values = (
        it if isinstance(it, list) else key_values(it, part.shape)
        for part, it in zip(table.key_parts, parts, strict=True)
    )
    return zip(*values, strict=True)


def _accepted(part: KeyPart) -> tuple[str, tuple[type, ...]]:
    if isinstance(part.shape, Logical):
        return _LOGICALS.get(part.shape.kind, _TEXTS)
    return _SCALARS.get(part.shape.type, _INTEGERS) if isinstance(part.shape, Scalar) else _INTEGERS


def _is_uuid(part: KeyPart) -> bool:
    return isinstance(part.shape, Logical) and part.shape.kind is LogicalKind.UUID


def _uuid(text: str | None) -> UUID | str | None:
    """Text that is not a UUID stays text, and so matches no record."""
    try:
        return text and UUID(text)
    except ValueError:
        return text
