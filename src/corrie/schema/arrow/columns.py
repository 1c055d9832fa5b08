"""Arrow columns into stored form, which is all that the engine has to know of Arrow.

| shape                 | stored form                                            |
|-----------------------|--------------------------------------------------------|
| Scalar, Wrapper       | int64, float64, bool, large_string or large_binary     |
| Logical               | a struct of its `LOGICAL_FIELDS`                       |
| Struct                | a struct with a child for each stored member, in order |
| ListOf, SetOf         | large_list                                             |
| MapOf                 | large_list of struct<key, value>                       |
| UnionOf with 1 option | that of the option                                     |

A column that is read by value (see values.py) stays as it is. So does float32, for a `Float32`.

A value is converted exactly or refused. Whatever lies hidden under a null is neither checked nor
kept. The engine checks the rest: nulls where none may be, the ranges of numbers, and UTF-8.
"""

from __future__ import annotations

from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from corrie.errors import DataError, UnknownColumnError
from corrie.schema.arrow.checks import plain, struct_of, wrong_type
from corrie.schema.arrow.defaults import default_column
from corrie.schema.arrow.logical import conform_logical
from corrie.schema.arrow.scalars import STORED_TYPES, conform_scalar
from corrie.schema.arrow.types import is_json, is_list
from corrie.schema.arrow.values import decoded, holds_json_column, is_read_by_value, map_as_list
from corrie.schema.shapes import (
    LOGICAL_FIELDS,
    ListOf,
    Logical,
    MapOf,
    Member,
    Scalar,
    SetOf,
    Shape,
    Struct,
    UnionOf,
    Wrapper,
    travels_as_json,
)
from corrie.schema.widening import Outgrown


def conform_column(column: pa.Array, shape: Shape, where: str) -> pa.Array:
    """`where` names the type and field for messages."""
    column = decoded(column)
    # With no value to go by, a reader of CSV or JSON will have guessed the column's type.
    if column.null_count == len(column):
        return pa.nulls(len(column), stored_type(shape))
    if is_read_by_value(column.type, shape):
        return column
    if is_json(column.type):
        column = plain(column)
    match shape:
        case UnionOf(options=[option]):
            return conform_column(column, option.shape, where)
        case Scalar():
            return conform_scalar(column, shape, where)
        case Wrapper():
            return conform_scalar(column, shape.scalar, where)
        case Logical():
            return conform_logical(column, shape, where)
        case Struct() if types.is_struct(column.type):
            return conform_struct(column, shape)
        case ListOf() | SetOf() if is_list(column.type):
            elements = conform_column(column.flatten(), shape.element, where)
            return _lists(column, column.value_lengths(), elements)
        case MapOf() if types.is_struct(column.type):
            return _map_from_struct(column, shape, where)
        case MapOf() if types.is_map(column.type) or is_list(column.type):
            return _map(column, shape, where)
    raise wrong_type(column, where, shape.name)


def stored_type(shape: Shape) -> pa.DataType:
    if travels_as_json(shape):
        return pa.null()
    match shape:
        case UnionOf(options=[option]):
            return stored_type(option.shape)
        case Scalar():
            return STORED_TYPES[shape.type]
        case Wrapper():
            return STORED_TYPES[shape.scalar.type]
        case Logical():
            return pa.struct([(f.name, STORED_TYPES[f.type]) for f in LOGICAL_FIELDS[shape.kind]])
        case Struct():
            return pa.struct([(m.name, stored_type(m.shape)) for m in shape.members if m.stored])
        case ListOf() | SetOf():
            return pa.large_list(stored_type(shape.element))
        case MapOf():
            entry = {"key": stored_type(shape.key), "value": stored_type(shape.value)}
            return pa.large_list(pa.struct(entry))
    raise DataError(f"{shape.name} is not loaded, so it cannot be written")


def conform_struct(column: pa.StructArray, shape: Struct) -> pa.Array:
    members = {member.name: member for member in shape.members if member.stored}
    names = [field.name for field in column.type]
    for name, count in Counter(names).items():
        if count > 1:
            raise DataError(f"the input for {shape.name} has {count} columns named {name!r}")
        if name not in members:
            raise UnknownColumnError(
                f"the input has a column {name!r}, but the fields of {shape.name} are "
                f"{', '.join(members)}; rename the column, leave it out or add the field"
            )
    given = dict(zip(names, column.flatten(), strict=True))
    children = {}
    for name, member in members.items():
        if name not in given and member.default and holds_json_column(member.shape):
            continue  # The engine encodes the default itself.
        child = given[name] if name in given else _missing(shape, member, len(column))
        try:
            children[name] = conform_column(child, member.shape, f"{shape.name}.{name}")
        except Outgrown as error:
            assert error.misfit is not None
            error.misfit.locate(shape.name, name)
            raise
    return struct_of(children, column)


def _missing(shape: Struct, member: Member, rows: int) -> pa.Array:
    if member.default is not None:
        return default_column(member, rows, f"{shape.name}.{member.name}")
    # Without a class every field is nullable, and a broken export would blank the field unseen.
    if (member.nullable or member.omits_null) and shape.model is not None:
        return pa.nulls(rows)
    raise DataError(
        f"the input has no column for {shape.name}.{member.name}, which has no default; "
        "add the column, with nulls if that is what is meant"
    )


def _lists(column: pa.Array, lengths: pa.Array, elements: pa.Array) -> pa.Array:
    lengths = pa.concat_arrays([pa.array([0]), lengths.cast(pa.int64()).fill_null(0)])
    return pa.LargeListArray.from_arrays(
        pc.cumulative_sum(lengths), elements, mask=column.is_null()
    )


def _entries(keys: pa.Array, values: pa.Array, shape: MapOf, where: str) -> pa.Array:
    children = [conform_column(keys, shape.key, where), conform_column(values, shape.value, where)]
    return pa.StructArray.from_arrays(children, ["key", "value"])


def _map(column: pa.Array, shape: MapOf, where: str) -> pa.Array:
    """From a map, or from a list of pairs, which is how polars holds one."""
    if types.is_map(column.type):
        column = map_as_list(column)
    pairs = column.flatten()
    if len(pairs) == 0:
        keys = values = pa.nulls(0)
    elif types.is_struct(pairs.type) and pairs.type.num_fields == 2:
        keys, values = pairs.flatten()
        if pairs.type.field(1).name == "key":
            keys, values = values, keys
    else:
        raise wrong_type(column, where, shape.name)
    return _lists(column, column.value_lengths(), _entries(keys, values, shape, where))


def _map_from_struct(column: pa.StructArray, shape: MapOf, where: str) -> pa.Array:
    """From JSON's objects, which Arrow reads as a struct with a field for each key it met."""
    lengths = pa.repeat(0, len(column))
    rows = [pa.array([], pa.uint64())]
    entries = [_entries(pa.nulls(0), pa.nulls(0), shape, where)]
    for field, child in zip(column.type, column.flatten(), strict=True):
        present = child.is_valid()
        values = plain(child).filter(present)
        lengths = pc.add(lengths, present.cast(pa.int64()))
        rows.append(pc.indices_nonzero(present))
        entries.append(_entries(pa.repeat(field.name, len(values)), values, shape, where))
    by_row = pc.sort_indices(pa.concat_arrays(rows))
    # Of the values for a `Float32`, some may have stayed float32.
    alike = [it.cast(entries[0].type) for it in entries]
    return _lists(column, lengths, pa.concat_arrays(alike).take(by_row))
