"""One Arrow type for batches that each have the types of their own values, as JSON's do."""

from __future__ import annotations

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from corrie.errors import DataError


def unified(one: pa.DataType, other: pa.DataType, path: str) -> pa.DataType:
    if one == other or types.is_null(other):
        return one
    if types.is_null(one):
        return other
    if types.is_list(one) and types.is_list(other):
        return pa.list_(unified(one.value_type, other.value_type, path))
    if types.is_struct(one) and types.is_struct(other):
        fields = {field.name: field.type for field in one}
        for field in other:
            known = fields.get(field.name, pa.null())
            fields[field.name] = unified(known, field.type, f"{path}.{field.name}")
        return pa.struct(fields)
    try:
        schemas = [pa.schema({path: one}), pa.schema({path: other})]
        return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    except pa.ArrowException:
        raise DataError(
            f"{path} holds both {one} and {other}; a field has one type, so spell it one way, "
            "or keep it as text with --text"
        ) from None


def converted(values: pa.Array, kind: pa.DataType, path: str) -> pa.Array:
    """The values in a type that `unified` gave."""
    if values.type == kind:
        return values
    if types.is_null(values.type):
        return pa.nulls(len(values), kind)
    if kind == pa.json_() and values.type == pa.struct([]):
        return kind.wrap_array(pc.if_else(values.is_valid(), "{}", pa.scalar(None, pa.string())))
    if types.is_struct(kind):
        given = {f.name: child for f, child in zip(values.type, values.flatten(), strict=True)}
        absent = pa.nulls(len(values))
        children = [converted(given.get(f.name, absent), f.type, f"{path}.{f.name}") for f in kind]
        return pa.StructArray.from_arrays(children, fields=list(kind), mask=values.is_null())
    if types.is_list(kind):
        elements = converted(values.values, kind.value_type, path)
        return pa.ListArray.from_arrays(values.offsets, elements, mask=values.is_null())
    try:
        return values.cast(kind)
    except pa.ArrowInvalid as error:
        raise DataError(f"{path} has a value that would change as a {kind}: {error}") from error
