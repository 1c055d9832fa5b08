"""The shapes of stored types when there is no class to go by.

Wrappers, enums and unions are known by their fields, as a class may rename them. Tuples and the
other logical types are known by name and fields together.
A type with a primary key is always a record.
"""

from __future__ import annotations

from functools import cached_property

from corrie.schema.limits import MAX_DEPTH
from corrie.schema.order import too_deep
from corrie.schema.schemas import (
    Field,
    FieldType,
    ListSchema,
    MapSchema,
    ObjectSchema,
    Schema,
    Schemas,
    SetSchema,
    targets,
)
from corrie.schema.shapes import (
    LOGICAL_FIELDS,
    ListOf,
    Logical,
    LogicalKind,
    MapOf,
    Member,
    Reference,
    Scalar,
    SetOf,
    Shape,
    Struct,
    UnionOf,
    Unloaded,
    Wrapper,
)
from corrie.schema.unions import is_union, set_tags
from corrie.schema.wellknown import LOGICAL_NAMES, TUPLE_PREFIX, WELL_KNOWN_NAMES, tuple_fields

_KNOWN_BY_NAME = {
    name: kind
    for kind, name in LOGICAL_NAMES.items()
    if kind not in (LogicalKind.JAVA_INSTANT, LogicalKind.JAVA_DATE)
}


def wrapped_type(schema: Schema) -> FieldType | None:
    """The type of the value, if `schema` has the fields of a wrapper."""
    match schema:
        case ObjectSchema(fields=[Field("value", kind, None)]):
            return kind
    return None


def has_fields_of(schema: Schema, kind: LogicalKind) -> bool:
    if not isinstance(schema, ObjectSchema):
        return False
    fields = schema.fields[-1:] if kind is LogicalKind.ENUM else schema.fields
    return fields == LOGICAL_FIELDS[kind]


class Recogniser:
    """Makes one shape for each type, so that a recursive schema gives a cycle of shapes."""

    def __init__(self, schemas: Schemas) -> None:
        self._schemas = schemas
        self._shapes: dict[str, Reference] = {}
        self._heights: dict[str, int] = {}
        self._depth = 0

    def field(self, field: Field) -> Shape:
        return Scalar(field.type) if field.target is None else self.reference(field.target)

    def member(self, field: Field, *, declared: bool = True) -> Member:
        return Member(field.name, field.name, self.field(field), declared=declared)

    def reference(self, name: str) -> Reference:
        if name in self._shapes:
            return self._shapes[name]
        schema = self._schemas.get(name)
        # Known before its members are, since one of them may lead back to it.
        shape = Unloaded(name) if schema is None else _outline(schema)
        if isinstance(shape, Wrapper) and self._is_class(shape):
            shape = Struct(name)
        self._shapes[name] = shape
        if schema is None:
            return shape

        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise too_deep(name)
        self._fill(shape, schema)
        self._depth -= 1
        # The depth alone would miss a long chain whose links were first met from the far end.
        self._heights[name] = 1 + max((self._heights.get(t, 0) for t in targets(schema)), default=0)
        if self._heights[name] > MAX_DEPTH:
            raise too_deep(name)
        return shape

    def _is_class(self, wrapper: Wrapper) -> bool:
        """A class such as `Number(value: int)` stays a record if a union must tell it from others.

        A class's text is a reference, so a wrapper of inline text is a path, a URL or the like.
        """
        is_plain = wrapper.name in WELL_KNOWN_NAMES or wrapper.scalar.type is FieldType.STRING
        return not is_plain and wrapper.name in self._options

    @cached_property
    def _options(self) -> set[str]:
        unions = [targets(it) for it in self._schemas.values() if is_union(it)]
        return {name for options in unions if len(options) > 1 for name in options}

    def _fill(self, shape: Reference, schema: Schema) -> None:
        if isinstance(shape, Struct) and isinstance(schema, ObjectSchema):
            for field in schema.fields:
                shape.members.append(self.member(field))
        elif isinstance(shape, UnionOf) and isinstance(schema, ObjectSchema):
            shape.options = [self.member(field) for field in schema.fields]
            set_tags(shape, self._schemas)
        elif isinstance(shape, ListOf | SetOf):
            shape.element = self.reference(shape.element.name)
        elif isinstance(shape, MapOf):
            shape.key = self.reference(shape.key.name)
            shape.value = self.reference(shape.value.name)


def _outline(schema: Schema) -> Reference:
    """The shape of `schema`, with nothing in it yet."""
    match schema:
        case ListSchema(name, element):
            return ListOf(name, Unloaded(element))
        case SetSchema(name, element, hash_key):
            return SetOf(name, Unloaded(element), hash_key)
        case MapSchema(name, key, value, hash_key):
            return MapOf(name, Unloaded(key), Unloaded(value), hash_key)
    if not schema.key:
        for kind in (_KNOWN_BY_NAME.get(schema.name), LogicalKind.ENUM):
            if kind is not None and has_fields_of(schema, kind):
                return Logical(schema.name, kind)
        if (wrapped := wrapped_type(schema)) is not None:
            return Wrapper(schema.name, Scalar(wrapped))
        if is_union(schema):
            return UnionOf(schema.name)
        names = [field.name for field in schema.fields]
        if schema.name.startswith(TUPLE_PREFIX) and names == tuple_fields(len(names)):
            return Struct(schema.name, reads_as=tuple)
    return Struct(schema.name, key=schema.key)
