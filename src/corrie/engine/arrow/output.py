"""Records as Arrow, a column at a time. Importing this module imports pyarrow."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from corrie.engine.arrow import gathering
from corrie.engine.arrow.logical import json_array, logical_array
from corrie.engine.base.memory import Buffer
from corrie.engine.base.suggestions import nearest
from corrie.engine.storage import ordinals
from corrie.engine.storage.dataset import Dataset
from corrie.engine.storage.layout import ORDINAL_LIMIT
from corrie.engine.views.compiling import field_position, reader_of
from corrie.engine.views.plain import to_json
from corrie.errors import DataError, FieldError, UsageError
from corrie.schema.schemas import FieldType
from corrie.schema.shapes import (
    LOGICAL_FIELDS,
    Logical,
    LogicalKind,
    MapOf,
    Member,
    Reference,
    Scalar,
    Shape,
    Struct,
    UnionOf,
    Unloaded,
    VectorForm,
    Wrapper,
    is_kind,
    travels_as_json,
)

_NUMBERS = {
    FieldType.INT: pa.int32(),
    FieldType.LONG: pa.int64(),
    FieldType.FLOAT: pa.float32(),
    FieldType.DOUBLE: pa.float64(),
    FieldType.BOOLEAN: pa.bool_(),
}
_SMALL_LIMIT = 2**31


def to_arrow(data: Dataset, shape: Struct, picked: Buffer, columns: Sequence[str] | None) -> Any:
    """A row for each ordinal, all null where there is no record."""
    export = _Export(data)
    members = _loaded(shape) if columns is None else _named(shape, columns)
    arrays = []
    for member in members:
        try:
            arrays.append(export.member(shape, member, picked))
        except DataError as error:
            raise DataError(
                f"{shape.name}.{member.name}: {error}; leave it out with columns="
            ) from None
    return pa.Table.from_arrays(arrays, names=[member.name for member in members])


def _loaded(shape: Struct) -> list[Member]:
    return [
        member
        for member in shape.members
        if member.declared
        and (member.stored or member.default)
        and not isinstance(member.shape, Unloaded)
    ]


def _named(shape: Struct, columns: Sequence[str]) -> list[Member]:
    members = {m.name: m for m in shape.members if m.stored or m.default}
    is_one = isinstance(columns, str) or not isinstance(columns, Iterable)
    names: list[Any] = [columns] if is_one else list(columns)
    for name in names:
        if not isinstance(name, str):
            raise UsageError(f"columns= takes the names of fields, not {name!r}")
        if name not in members:
            raise FieldError(f"{shape.name} has no field {name!r}{nearest(name, members)}")
    return [members[name] for name in names]


class _Export:
    def __init__(self, data: Dataset) -> None:
        self._data = data

    def member(self, owner: Struct, member: Member, picked: Buffer) -> Any:
        array = (
            self._field(owner.name, member.name, member.shape, picked) if member.stored else None
        )
        if array is not None and (member.nullable or not member.default or not array.null_count):
            return array
        # A record that is older than the field reads as the class's default, here too.
        assert member.default is not None
        if travels_as_json(member.shape):
            texts = (
                pa.nulls(ordinals.count(picked), pa.string()) if array is None else array.storage
            )
            value = member.default()
            text = pa.scalar(None if value is None else to_json(value), texts.type)
            return json_array(pc.coalesce(texts, _where_present(picked, text)))
        try:
            value = member.default()
            if value is not None and is_kind(member.shape, LogicalKind.TEXT):
                value = str(value)
            default = pa.scalar(value, None if array is None else array.type)
        except pa.ArrowException:
            return pa.nulls(ordinals.count(picked)) if array is None else array
        defaults = _where_present(picked, default)
        return defaults if array is None else pc.coalesce(array, defaults)

    def _field(self, owner: str, name: str, shape: Shape, picked: Buffer) -> Any:
        stack = self._data.by_name[owner]
        position = field_position(self._data.layouts, owner, name)
        if not isinstance(shape, Scalar):
            return self._records(shape, gathering.numbers(stack, picked, position)[1])
        if shape.type in _NUMBERS:
            return _array(_NUMBERS[shape.type], picked, *gathering.numbers(stack, picked, position))
        valid, ends, content = gathering.runs(stack, picked, position)
        if shape.vector:
            return _vectors(_array(pa.large_binary(), picked, valid, ends, content), shape.vector)
        is_text, is_small = shape.type is FieldType.STRING, content.size < _SMALL_LIMIT
        if is_small:
            kind = pa.string() if is_text else pa.binary()
            return _array(kind, picked, valid, _small(ends), content)
        return _array(
            pa.large_string() if is_text else pa.large_binary(), picked, valid, ends, content
        )

    def _records(self, shape: Reference, picked: Buffer) -> Any:
        if isinstance(shape, Unloaded):
            return pa.nulls(ordinals.count(picked))
        if isinstance(shape, Wrapper):
            return self._field(shape.name, "value", shape.scalar, picked)
        if isinstance(shape, Logical):
            parts = LOGICAL_FIELDS[shape.kind]
            fields = [self._field(shape.name, p.name, Scalar(p.type), picked) for p in parts]
            return logical_array(shape.kind, fields)
        if travels_as_json(shape):
            return self._as_json(shape, picked)
        if isinstance(shape, UnionOf):
            return self._field(shape.name, shape.options[0].name, shape.options[0].shape, picked)
        return self._nested(shape, picked)

    def _as_json(self, shape: Reference, picked: Buffer) -> Any:
        reader, listed = reader_of(self._data.layouts, shape), ordinals.listed(picked)
        values = {it: reader.read(self._data, it) for it in set(listed) if it < ORDINAL_LIMIT}
        texts = {it: to_json(value) for it, value in values.items() if value is not None}
        is_small = sum(len(texts.get(it, b"")) for it in listed) < _SMALL_LIMIT
        kind = pa.string() if is_small else pa.large_string()
        return json_array(pa.array(map(texts.get, listed), kind))

    def _nested(self, shape: Any, picked: Buffer) -> Any:
        valid = gathering.presence(picked)
        if isinstance(shape, Struct):
            members = _loaded(shape)
            children = [self.member(shape, member, picked) for member in members]
            kind = pa.struct([(m.name, c.type) for m, c in zip(members, children, strict=True)])
            return _array(kind, picked, valid, children=children)
        ends, keys, values = gathering.members(self._data.by_name[shape.name], picked)
        if isinstance(shape, MapOf):
            sides = [self._records(shape.key, keys), self._records(shape.value, values)]
            # Reading the count also caches it. Without that, pyarrow 18 to 25 abort the process.
            if sides[0].null_count:
                raise DataError(f"a {shape.name} has a null key, which Arrow's maps cannot hold")
            kind = pa.map_(sides[0].type, sides[1].type)
            entries = pa.StructArray.from_arrays(sides, fields=[kind.key_field, kind.item_field])
            return _array(kind, picked, valid, _small(ends), children=[entries])
        elements = self._records(shape.element, keys)
        if len(elements) < _SMALL_LIMIT:
            return _array(pa.list_(elements.type), picked, valid, _small(ends), children=[elements])
        return _array(pa.large_list(elements.type), picked, valid, ends, children=[elements])


def _where_present(picked: Buffer, value: Any) -> Any:
    exists = _array(pa.bool_(), picked, None, gathering.presence(picked))
    return pc.if_else(exists, value, pa.scalar(None, value.type))


def _array(kind: Any, picked: Buffer, *buffers: Any, children: list[Any] | None = None) -> Any:
    wrapped = [None if buffer is None else pa.py_buffer(buffer) for buffer in buffers]
    return pa.Array.from_buffers(kind, ordinals.count(picked), wrapped, children=children)


def _small(ends: Buffer) -> Any:
    large = pa.Array.from_buffers(pa.int64(), ends.size // 8, [None, pa.py_buffer(ends)])
    return large.cast(pa.int32()).buffers()[1]


def _vectors(runs: Any, form: VectorForm) -> Any:
    number = _NUMBERS[form.element]
    try:
        fixed = runs.cast(pa.binary(form.length * number.byte_width))
    except pa.ArrowInvalid:
        raise DataError(f"not every vector has the {form.length} numbers declared") from None
    valid, content = fixed.buffers()
    numbers = pa.Array.from_buffers(number, len(fixed) * form.length, [None, content])
    kind = pa.list_(number, form.length)
    return pa.Array.from_buffers(kind, len(fixed), [valid], children=[numbers])
