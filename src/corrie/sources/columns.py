"""Which type each column of a text file has, and its values in that type.

A stored field decides for itself. A new column is judged by all of its values, not by the first
few, and is text unless every one of them has the same other spelling.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable

import pyarrow as pa
from pyarrow import types

from corrie.errors import DataError
from corrie.schema.schemas import FieldType
from corrie.schema.shapes import ListOf, MapOf, Scalar, SetOf, Shape, Struct, Wrapper
from corrie.sources import spelling

_SCALAR_TYPES = {
    FieldType.INT: pa.int64(),
    FieldType.LONG: pa.int64(),
    FieldType.FLOAT: pa.float64(),
    FieldType.DOUBLE: pa.float64(),
    FieldType.BOOLEAN: pa.bool_(),
    FieldType.BYTES: pa.binary(),
}


def guess_from_text(
    batches: Iterable[pa.StructArray], settled: Collection[str], key: Collection[str]
) -> pa.StructType:
    """The type of rows of text. The `settled` columns are left as text."""
    names: list[str] = []
    fitting: dict[str, list[spelling.Spelling]] = {}
    for rows in batches:
        names = [field.name for field in rows.type]
        if all(name in settled for name in names):
            break
        for name, texts in zip(names, rows.flatten(), strict=True):
            if name not in settled and texts.null_count < len(texts):
                guesses = fitting.get(name, spelling.GUESSABLE)
                fitting[name] = [guess for guess in guesses if guess.read(texts) is not None]
    # As floats, the keys 1.1 and 1.10 would be one.
    for name in fitting.keys() & set(key):
        fitting[name] = [guess for guess in fitting[name] if guess is not spelling.FLOAT]
    return pa.struct(
        [(name, fitting[name][0].type if fitting.get(name) else pa.string()) for name in names]
    )


def common_type(batches: Iterable[pa.StructArray]) -> pa.StructType:
    """The type that holds every batch, where each has the types of its own values."""
    common = pa.struct([])
    for rows in batches:
        common = _unified(common, rows.type, "")
    return common


def _unified(one: pa.DataType, other: pa.DataType, path: str) -> pa.DataType:
    if one == other or types.is_null(other):
        return one
    if types.is_null(one):
        return other
    if {one, other} == {pa.int64(), pa.float64()}:
        return pa.float64()
    if types.is_list(one) and types.is_list(other):
        return pa.list_(_unified(one.value_type, other.value_type, path))
    if types.is_struct(one) and types.is_struct(other):
        fields = {field.name: field.type for field in one}
        for field in other:
            known = fields.get(field.name, pa.null())
            fields[field.name] = _unified(known, field.type, f"{path}.{field.name}")
        return pa.struct(fields)
    raise DataError(f"{path[1:]} holds both {one} and {other} values; a field has one type")


def as_stored(kind: pa.DataType, shape: Shape | None, *, is_all_text: bool) -> pa.DataType:
    """`kind`, with text replaced by the type of the field that it goes into.

    Dates, decimals and the like stay text, which the producer reads. In a format that has numbers
    and booleans of its own, a quoted one stays text too, and is refused there.
    """

    def inner(kind: pa.DataType, shape: Shape | None) -> pa.DataType:
        return as_stored(kind, shape, is_all_text=is_all_text)

    if types.is_struct(kind):
        if isinstance(shape, MapOf):
            return pa.struct([(field.name, inner(field.type, shape.value)) for field in kind])
        members = {m.name: m.shape for m in shape.members} if isinstance(shape, Struct) else {}
        return pa.struct([(f.name, inner(f.type, members.get(f.name))) for f in kind])
    if types.is_list(kind):
        element = shape.element if isinstance(shape, ListOf | SetOf) else None
        return pa.list_(inner(kind.value_type, element))
    if types.is_null(kind) and shape is None:
        return pa.string()
    scalar = shape.scalar if isinstance(shape, Wrapper) else shape
    if kind != pa.string() or not isinstance(scalar, Scalar):
        return kind
    if is_all_text or scalar.type is FieldType.BYTES:
        return _SCALAR_TYPES.get(scalar.type, kind)
    return kind


def converted(values: pa.Array, kind: pa.DataType, path: str, first_row: int | None) -> pa.Array:
    """`first_row` numbers the first value, where values and rows correspond."""
    if values.type == kind:
        return values
    if types.is_null(values.type):
        return pa.nulls(len(values), kind)
    if types.is_struct(kind):
        given = {f.name: child for f, child in zip(values.type, values.flatten(), strict=True)}
        absent = pa.nulls(len(values))
        children = [
            converted(given.get(f.name, absent), f.type, f"{path}.{f.name}", first_row)
            for f in kind
        ]
        return pa.StructArray.from_arrays(children, fields=list(kind), mask=values.is_null())
    if types.is_list(kind):
        elements = converted(values.values, kind.value_type, path, None)
        return pa.ListArray.from_arrays(values.offsets, elements, mask=values.is_null())
    if values.type == pa.string():
        return _parsed(values, spelling.BY_TYPE[kind], path[1:], first_row)
    try:
        return values.cast(kind)
    except pa.ArrowInvalid as error:
        raise DataError(f"{path[1:]} mixes floats with a long integer: {error}") from error


def _parsed(
    texts: pa.Array, spelt: spelling.Spelling, name: str, first_row: int | None
) -> pa.Array:
    values = spelt.read(texts)
    if values is None:
        position = spelt.first_misfit(texts)
        where = "" if first_row is None else f" in record {first_row + position:,}"
        raise DataError(
            f"{name} is {texts[position].as_py()!r:.80}{where}, but the stored field takes "
            f"{spelt.description}; mend the value, or publish to a new store with --text {name}"
        )
    return values
