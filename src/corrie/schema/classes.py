"""From a model class to its shape. What cannot be stored is refused here, by field name."""

from __future__ import annotations

import collections.abc as abc
import datetime
import decimal
import enum
import types
import uuid
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any, Literal, Union, get_args, get_origin

from corrie.errors import SchemaError
from corrie.schema import markers
from corrie.schema.derive import schemas_of
from corrie.schema.hints import Hint, evaluate, local_types, peel
from corrie.schema.keys import stored_key
from corrie.schema.limits import MAX_DEPTH
from corrie.schema.markers import FieldName, HashKey, InRecord, Narrow, Transient, TypeName
from corrie.schema.models import Attribute, holds_enum_values, is_pydantic, model_of
from corrie.schema.order import too_deep
from corrie.schema.schemas import FieldType
from corrie.schema.shapes import (
    Logical,
    LogicalKind,
    MapOf,
    Member,
    Scalar,
    SetOf,
    Shape,
    Struct,
    VectorForm,
)
from corrie.schema.wellknown import list_of, logical, map_of, referenced, set_of

_KINDS_OF_MODEL = "a dataclass, an attrs class, a msgspec.Struct, a pydantic model or a NamedTuple"

_SCALARS = {
    int: FieldType.LONG,
    float: FieldType.DOUBLE,
    bool: FieldType.BOOLEAN,
    str: FieldType.STRING,
    bytes: FieldType.BYTES,
}
_LOGICALS = {
    datetime.datetime: LogicalKind.DATETIME,
    datetime.timedelta: LogicalKind.DURATION,
    datetime.date: LogicalKind.DATE,
    decimal.Decimal: LogicalKind.DECIMAL,
    uuid.UUID: LogicalKind.UUID,
}
_LISTS = (list, abc.Sequence, abc.MutableSequence)
_SETS = {set: set, abc.MutableSet: set, frozenset: frozenset, abc.Set: frozenset}
_MAPS = (dict, abc.Mapping, abc.MutableMapping)


def shape_of(cls: type) -> Struct:
    if not isinstance(cls, type):
        raise SchemaError(f"a model is a class, not {cls!r:.60}; use {_KINDS_OF_MODEL}")
    return _checked_shape(cls, markers.revision)


def type_name_of(cls: type) -> str:
    return markers.declaration_of(cls).name or cls.__name__


@lru_cache(maxsize=1024)
def _checked_shape(cls: type, revision: int) -> Struct:
    try:
        shape = _Reader().struct(cls, {})
    except _FieldRefused as error:
        raise SchemaError(*error.args) from error.__cause__
    schemas_of([shape])  # Refuses two shapes with one name.
    return shape


class _FieldRefused(SchemaError):
    """A refusal that already names its field, so the fields around it add nothing."""


class _Reader:
    """Reads one class and all that it holds."""

    def __init__(self) -> None:
        self.done: dict[type, Struct] = {}
        self.open: list[type] = []

    def struct(self, cls: type, outer_scope: Mapping[str, object]) -> Struct:
        if cls in self.done:
            return self.done[cls]
        model = model_of(cls)
        if model is None:
            raise SchemaError(
                f"{cls.__name__} is neither a type that corrie stores nor {_KINDS_OF_MODEL}"
            )
        if cls in self.open:
            raise SchemaError(f"{cls.__name__} would contain itself; store its key instead")
        if len(self.open) == MAX_DEPTH:
            raise too_deep(cls.__name__)

        declaration = markers.declaration_of(cls)
        scope = {**outer_scope, **local_types(cls), **declaration.scope}
        struct = Struct(type_name_of(cls), model=cls, build=model.make, shards=declaration.shards)
        self.open.append(cls)
        for attribute in model.attributes:
            try:
                member = self.member(attribute, scope)
            except _FieldRefused:
                raise
            except SchemaError as cause:
                where = f"{cls.__name__}.{attribute.name}"
                raise _FieldRefused(f"{where} cannot be stored: {cause}") from cause.__cause__
            if member is not None:
                struct.members.append(member)
        self.open.pop()
        struct.key = stored_key(struct, declaration.key)
        self.done[cls] = struct
        return struct

    def member(self, attribute: Attribute, scope: Mapping[str, object]) -> Member | None:
        if attribute.annotation is None:
            raise SchemaError("it has no annotation; give it one")
        hint = peel(evaluate(attribute.annotation, attribute.owner, scope))
        if hint.has(Transient):
            return None
        renamed = hint.marker(FieldName)
        name = renamed.name if renamed else attribute.name
        shape = self.shape(hint, scope)
        return Member(name, attribute.name, shape, hint.nullable, attribute.default)

    def shape(self, hint: Hint, scope: Mapping[str, object]) -> Shape:
        shape = _scalar(hint) or self.reference(hint.core, scope)
        if hint.has(InRecord):
            if not isinstance(shape, Scalar) or hint.has(TypeName):
                raise SchemaError("only text, bytes, numbers and bools can be Inline, and unnamed")
        elif isinstance(shape, Scalar) and shape.type is FieldType.STRING:
            shape = referenced(shape)
        if hash_key := hint.marker(HashKey):
            if not isinstance(shape, SetOf | MapOf):
                raise SchemaError("HashKey is for a set or a map; remove it")
            hashed = shape.element if isinstance(shape, SetOf) else shape.key
            shape = replace(shape, hash_key=stored_key(hashed, hash_key.paths))
        if type_name := hint.marker(TypeName):
            shape = replace(referenced(shape), name=type_name.name)
        return shape

    def reference(self, core: Any, scope: Mapping[str, object]) -> Shape:
        def inner(annotation: object) -> Shape:
            return self.shape(peel(annotation), scope)

        def hashed(annotation: object) -> Shape:
            if peel(annotation).marker(VectorForm):
                raise SchemaError("a Vector cannot be in a set or be a key; use a list, or bytes")
            return inner(annotation)

        origin, arguments = get_origin(core) or core, get_args(core)
        if origin in _LISTS and len(arguments) == 1:
            return list_of(inner(arguments[0]))
        if origin is tuple and arguments[1:] == (...,):
            return list_of(inner(arguments[0]), tuple)
        if origin in _MAPS and len(arguments) == 2:
            return map_of(hashed(arguments[0]), inner(arguments[1]))
        if not isinstance(origin, type):
            raise SchemaError(_why_not(core))
        if origin in _SETS and len(arguments) == 1:
            return set_of(hashed(arguments[0]), _SETS[origin])
        if origin in _LOGICALS:
            return logical(_LOGICALS[origin])
        if issubclass(origin, enum.Enum):
            # A pydantic model passes its settings on to the plain dataclasses inside it.
            owner = next((it for it in reversed(self.open) if is_pydantic(it)), self.open[-1])
            return Logical(type_name_of(origin), LogicalKind.ENUM, origin, holds_enum_values(owner))
        if core is origin and model_of(origin):
            return self.struct(origin, scope)
        raise SchemaError(_why_not(core))


def _scalar(hint: Hint) -> Scalar | None:
    if vector := hint.marker(VectorForm):
        return Scalar(FieldType.BYTES, vector)
    if isinstance(hint.core, type) and hint.core in _SCALARS:
        narrow = hint.marker(Narrow)
        return Scalar(narrow.type if narrow else _SCALARS[hint.core])
    return None


def _why_not(core: Any) -> str:
    origin = get_origin(core) or core
    shown = core.__name__ if isinstance(core, type) else repr(core).replace("typing.", "")
    if core is Any or core is object:
        return f"{shown} does not say what it holds; declare a type, or mark the field Transient"
    if origin in (Union, types.UnionType, Literal):
        return f"{shown} is not one type; choose one, or give each its own optional field"
    if origin is tuple:
        return f"{shown} has no one type of element; use tuple[X, ...] or a NamedTuple"
    if origin in (*_LISTS, *_SETS, *_MAPS):
        return f"{shown} does not say what it holds; give its members' types, as in list[str]"
    if origin is markers.Vector:
        return "Vector needs a type and a length, as in Vector[Float32, 128]"
    return (
        f"corrie has no stored form for {shown}; "
        f"convert it, make it {_KINDS_OF_MODEL}, or mark the field Transient"
    )
