"""The shape of a type that has no class, from its input.

Only the shape comes from Arrow's inference. Dicts are then encoded as they are, so a value that
Arrow would bend, such as a datetime in another time zone than the first, is kept or refused.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any
from uuid import UUID

import pyarrow as pa

from corrie.errors import SchemaError
from corrie.schema.arrow.types import NO_VALUES, shape_of_arrow
from corrie.schema.keys import stored_key
from corrie.schema.limits import MAP_KEYS, MAX_FIELDS, MAX_RECORD_KEYS, MAX_TYPED_DEPTH
from corrie.schema.retyping import value_type, widens
from corrie.schema.shapes import (
    ListOf,
    Logical,
    MapOf,
    Reference,
    Scalar,
    SetOf,
    Shape,
    Struct,
    UnionOf,
    travels_as_json,
)
from corrie.schema.text_paths import without_non_text
from corrie.schema.unions import only_option, or_null
from corrie.schema.value_types import is_text_class
from corrie.schema.wellknown import list_of, map_of, referenced, same_name, set_of

DECIMAL_TEXT = {b"corrie.kind": b"decimal"}
"""The metadata of a column of decimals as text, since Arrow's own must all have one scale."""
TIME_TEXT = {b"corrie.kind": b"time"}
"""That of a column of times of day as text, since Arrow's own have no offset."""

_MEANT = ((DECIMAL_TEXT, pa.decimal128(38)), (TIME_TEXT, pa.time64("us")))
_ORIGIN = b"corrie.origin"

_CONVERTED = {
    ("DATE", "DATETIME"),
    ("JAVA_INSTANT", "DATETIME"),
    ("JAVA_DATE", "DATETIME"),
    ("UUID", "BYTES"),
    ("WIDE_INTEGER", "DECIMAL"),
    ("FLOAT", "INT"),
    ("FLOAT", "LONG"),
    ("BYTES", "UUID"),
    ("BYTES", None),
}
"""The type of a field, and another whose column it reads. None is a list, as a vector is."""

_NO_WIDTH = {("INT", "LONG"), ("FLOAT", "DOUBLE")}


def columns_of(rows: Sequence[Mapping[str, Any]], name: str, stored: Struct | None) -> pa.Schema:
    """A column for each key that any row has."""
    try:
        return pa.schema(_columns(rows, name, stored, depth=1))
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise SchemaError(
            f"cannot tell what {name} holds ({error}); give Producer a class or schemas= for it"
        ) from None


def _columns(
    rows: Iterable[Mapping[str, Any]], where: str, stored: Shape | None, depth: int
) -> list[pa.Field]:
    values: dict[str, list[Any]] = {}
    for row in rows:
        for column, value in row.items():
            values.setdefault(column, []).append(value)
    if len(values) > MAX_FIELDS:
        raise SchemaError(f"{where} has more than {MAX_FIELDS:,} fields; split it")
    columns, known = [], {it.name: it.shape for it in getattr(stored, "members", ())}
    for column, found in values.items():
        try:
            if not isinstance(column, str):
                raise TypeError("a field's name must be a str")
            kind = _type_of(found, f"{where}.{column}", known.get(column), depth)
            columns.append(pa.field(column, kind))
        except (pa.ArrowException, TypeError, ValueError, OverflowError) as error:
            raise SchemaError(
                f"cannot tell what {where}.{column} holds ({error}); "
                "give Producer a class or schemas= for the type"
            ) from None
    return columns


def _type_of(values: list[Any], where: str, stored: Shape | None, depth: int) -> pa.DataType:
    """Values of mixed types are free-form JSON, and so is what lies too deep to have a type.

    The limits are for new fields. What is `stored` as a record stays one.
    """
    stored = stored and only_option(stored)
    inner = getattr(stored, "element", None) or getattr(stored, "value", None)
    present = [value for value in values if value is not None]
    classes = set(map(type, present))
    kinds = set(map(_json_kind, classes))
    if classes == {UUID}:
        return pa.uuid()  # Older pyarrow does not infer it.
    if None in kinds:
        return pa.string() if all(map(is_text_class, classes)) else pa.infer_type(values)
    is_too_deep = depth > MAX_TYPED_DEPTH and (stored is None or travels_as_json(stored))
    if len(kinds) > 1 or (kinds & {"list", "dict"} and is_too_deep):
        return pa.json_()
    if kinds == {"list"}:
        return pa.list_(_type_of([item for it in present for item in it], where, inner, depth + 1))
    if kinds != {"dict"}:
        return pa.infer_type(present)
    keys = {key for it in present for key in it}
    items = [item for it in present for item in it.values() if item is not None]
    is_uniform = len({_json_kind(cls) or cls for cls in set(map(type, items))}) <= 1
    is_record = len(keys) <= (MAP_KEYS if is_uniform else MAX_RECORD_KEYS)
    if (is_record or isinstance(stored, Struct)) and all(isinstance(key, str) for key in keys):
        return pa.struct(_columns(present, where, stored, depth + 1))
    return pa.map_(pa.infer_type(list(keys)), _type_of(items, where, inner, depth + 1))


def _json_kind(cls: type) -> str | None:
    kinds = {bool: "bool", int: "number", float: "number", str: "text", list: "list", dict: "dict"}
    return next((kinds[base] for base in cls.__mro__ if base in kinds), None)


def with_origin(columns: pa.Schema, *, is_typed: bool, text: Iterable[str] = ()) -> pa.Schema:
    """Marks columns that were read from a file or a query, with what their types cannot say.

    `is_typed` is as for `shape_from`. The stored fields at the `text` paths are to become text.
    """
    return columns.with_metadata({_ORIGIN: json.dumps([is_typed, list(text)])})


def shape_from(
    columns: pa.Schema,
    name: str,
    key: Sequence[str] | None,
    stored: Struct | None,
    *,
    is_typed: bool,
) -> Struct:
    """The type with just these columns. Those that are stored keep their form, if they fit it.

    `is_typed` says that the columns' types are the input's own, as Arrow's are. The integers of
    dicts have no width, so they widen a field only once a value needs it.
    """
    shape = shape_of_arrow(pa.schema(map(_as_meant, columns)), name)
    if stored is not None:
        origin = (columns.metadata or {}).get(_ORIGIN)
        is_typed, text = json.loads(origin) if origin else (is_typed, ())
        shape = _merge_struct(without_non_text(stored, text), shape, is_typed)
    if key is not None:
        shape = replace(shape, key=stored_key(shape, key))
    return shape


def _as_meant(column: pa.Field) -> pa.Field:
    for mark, kind in _MEANT:
        if mark.items() <= (column.metadata or {}).items():
            return column.with_type(_with_elements(column.type, kind))
    return column


def _with_elements(kind: pa.DataType, elements: pa.DataType) -> pa.DataType:
    is_list = pa.types.is_list(kind)
    return pa.list_(_with_elements(kind.value_type, elements)) if is_list else elements


def _merge_struct(stored: Struct, given: Struct, is_typed: bool) -> Struct:
    before = {member.name: member.shape for member in stored.members}
    members = [
        replace(member, shape=_merge(before[member.name], member.shape, is_typed))
        if member.name in before
        else member
        for member in given.members
    ]
    return Struct(stored.name, members, stored.key)


def _merge(stored: Shape, given: Shape, is_typed: bool) -> Any:
    def merged(old: Reference, new: Reference) -> Reference:
        return referenced(_merge(old, new, is_typed))

    if travels_as_json(stored):
        return stored
    match stored, given:
        case UnionOf(options=[option]), _:
            inner = referenced(_merge(option.shape, given, is_typed))
            if same_name(inner, option.shape):
                return UnionOf(referenced(stored).name, [replace(option, shape=inner)])
            return or_null(inner)
        case Struct() as old, Struct() as new:
            return _merge_struct(old, new, is_typed)
        case ((ListOf() | SetOf()) as old_items, ListOf() as items):
            element = merged(old_items.element, items.element)
            if same_name(element, old_items.element):
                return replace(old_items, element=element)
            return list_of(element) if isinstance(old_items, ListOf) else set_of(element)
        case MapOf() as old_entries, MapOf() as entries:
            value = merged(old_entries.value, entries.value)
            if same_name(value, old_entries.value):
                return replace(old_entries, value=value)
            return map_of(old_entries.key, value)
        case (MapOf(), Struct() | ListOf()) | (Struct(), MapOf()):
            return stored
    return stored if _takes(stored, given, is_typed) else given


def _takes(stored: Shape, given: Shape, is_typed: bool) -> bool:
    """Whether a field that holds plain values can go on as it is with such a column."""
    was, wanted = value_type(stored), value_type(given)
    if given is NO_VALUES or was == wanted or widens(given, stored):
        return True
    if wanted == "STRING":
        return isinstance(stored, Logical)  # Dates, decimals and the like are parsed.
    if isinstance(given, Scalar) and given.vector:
        return isinstance(stored, ListOf | SetOf)
    if wanted == "JSON":
        return was == "STRING" and is_typed
    return (was, wanted) in _CONVERTED or (not is_typed and (was, wanted) in _NO_WIDTH)
