"""The shape of a stored type, bound to a model class where there is one.

The data decides what is stored, and the model what Python makes of it. Fields are matched by
stored name. A difference passes if every stored value still reads as the type that the model
declares: another width, text that is inline or referred to, another type name, fewer options.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from corrie.errors import SchemaError
from corrie.schema.classes import shape_of, subclass_shape
from corrie.schema.derive import field_of
from corrie.schema.recognise import Recogniser, has_fields_of, wrapped_type
from corrie.schema.retyping import is_same_type, widens
from corrie.schema.schemas import (
    Field,
    FieldType,
    ListSchema,
    MapSchema,
    ObjectSchema,
    Schema,
    Schemas,
    SetSchema,
)
from corrie.schema.shapes import (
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
    is_kind,
    options_of,
    parts_of,
)
from corrie.schema.text import format_field
from corrie.schema.unions import base_name, option, set_tags
from corrie.schema.wellknown import LOGICAL_NAMES, WELL_KNOWN_NAMES

_INTEGERS = (FieldType.INT, FieldType.LONG)
_NUMBERS = (*_INTEGERS, FieldType.FLOAT, FieldType.DOUBLE)
_READS_FROM: dict[FieldType, tuple[FieldType, ...]] = {
    FieldType.INT: _INTEGERS,
    FieldType.LONG: _INTEGERS,
    FieldType.FLOAT: _NUMBERS,
    FieldType.DOUBLE: _NUMBERS,
}
_DATETIMES = (LogicalKind.DATETIME, LogicalKind.JAVA_INSTANT, LogicalKind.JAVA_DATE)


def bind(
    schemas: Schemas, type_name: str, model: type | None = None, *, allow_absent: bool = False
) -> Struct:
    """The shape of the records of `type_name`: a `Struct`, even where it reads as a value inside.

    With a model, its members come first and in its order, then those that only the data has.
    One that the data lacks needs a default, unless `allow_absent` says that a filter may have
    left it out.
    """
    binder = _Binder(schemas, Recogniser(schemas), subclass_shape, allow_absent=allow_absent)
    return binder.root(type_name, model)


def bind_input(schemas: Schemas, type_name: str, classes: Mapping[str, type]) -> Struct:
    """As `bind`, for a producer: a stored form may also be wider than the class's."""

    def known_subclass(base: type, name: str) -> Struct | None:
        return shape_of(classes[name]) if name in classes else None

    binder = _Binder(schemas, Recogniser(schemas), known_subclass, allow_wider=True)
    return binder.root(type_name, classes.get(type_name))


class _Mismatch(Exception):
    """What is stored does not read as what is wanted. The field around it gives the message."""


@dataclass
class _Binder:
    schemas: Schemas
    recogniser: Recogniser
    find_subclass: Callable[[type, str], Struct | None]
    allow_absent: bool = False
    allow_wider: bool = False
    # Each is entered before its members are bound, since one of them may lead back to it.
    structs: dict[tuple[str, object], Struct] = field(default_factory=dict)
    unions: dict[tuple[str, Shape], UnionOf] = field(default_factory=dict)

    def root(self, type_name: str, model: type | None) -> Struct:
        schema = self.schemas.get(type_name)
        if schema is None:
            others = ", ".join(sorted(self.schemas))
            raise SchemaError(f"there is no type {type_name}, only {others}")
        if not isinstance(schema, ObjectSchema):
            raise SchemaError(
                f"{type_name} is a collection; read it through a record that holds it"
            )
        plain = self.recogniser.reference(type_name)  # Also refuses what is nested too deeply.
        if model is not None:
            return self.struct(schema, shape_of(model))
        if isinstance(plain, Struct) and plain.reads_as is None:
            return plain
        return Struct(type_name, [self.recogniser.member(it) for it in schema.fields])

    def struct(self, schema: ObjectSchema, wanted: Struct) -> Struct:
        known_as = schema.name, wanted.model or wanted
        if known_as not in self.structs:
            bound = replace(wanted, name=schema.name, members=[], key=schema.key)
            self.structs[known_as] = bound
            fields = {it.name: it for it in schema.fields}
            for member in wanted.members:
                bound.members.append(
                    self.member(schema, fields.pop(member.name, None), wanted, member)
                )
            bound.members += [self.recogniser.member(it, declared=False) for it in fields.values()]
        return self.structs[known_as]

    def member(
        self, schema: ObjectSchema, stored: Field | None, owner: Struct, wanted: Member
    ) -> Member:
        where = f"{owner.model.__name__ if owner.model else owner.name}.{wanted.attribute}"
        if stored is None:
            default = wanted.default or (_none if wanted.nullable or wanted.omits_null else None)
            if default is None and not self.allow_absent:
                raise SchemaError(
                    f"{where} is not in the data: {schema.name} has no field {wanted.name!r}; "
                    "give it a default in the class"
                )
            return replace(wanted, stored=False, default=default)
        try:
            return replace(wanted, shape=self.shape(stored, wanted.shape))
        except _Mismatch:
            if self.allow_wider:
                return replace(wanted, shape=self.recogniser.field(stored))
            shape = wanted.shape
            declared = shape.type.name.lower() if isinstance(shape, Scalar) else shape.name
            raise SchemaError(
                f"{where} is declared as {declared}, but the data has `{format_field(stored)}`; "
                "change the class to match, or leave the field out of it"
            ) from None

    def shape(self, stored: Field, wanted: Shape) -> Shape:
        plain = self.recogniser.field(stored)
        if isinstance(plain, Unloaded):
            return plain
        if is_kind(wanted, LogicalKind.JSON) and not self.is_json(stored):
            # `Any` reads whatever is stored, and `dict` or `list` whatever would widen to it.
            if getattr(wanted, "cls", None) and not widens(plain, wanted):
                raise _Mismatch
            return plain
        if isinstance(plain, UnionOf) and not _has_class_for(plain, wanted):
            return self.union(plain, wanted)
        if isinstance(wanted, UnionOf):
            return self.option(stored, parts_of(wanted))
        is_decimal = is_kind(wanted, LogicalKind.DECIMAL)
        if is_decimal and not is_same_type(plain, wanted) and widens(plain, wanted):
            return plain  # Integers that no producer has converted yet.
        if stored.target is None:
            return _scalar(stored.type, wanted)
        return self.reference(stored.target, wanted)

    def is_json(self, stored: Field) -> bool:
        """By its fields alone, since `TypeName` may have renamed it."""
        target = stored.target
        return target is not None and has_fields_of(self.schemas[target], LogicalKind.JSON)

    def union(self, stored: UnionOf, wanted: Shape) -> UnionOf:
        if (stored.name, wanted) in self.unions:
            return self.unions[stored.name, wanted]
        bound = self.unions[stored.name, wanted] = UnionOf(stored.name)
        choices = options_of(wanted)
        try:
            for member in stored.options:
                bound.options.append(option(member.name, self.stored_option(member, choices)))
        except _Mismatch:
            del self.unions[stored.name, wanted]
            raise
        set_tags(bound, self.schemas)
        return bound

    def stored_option(self, stored: Member, choices: list[Shape]) -> Any:
        reference = field_of(stored)
        assert reference.target is not None
        base = base_name(stored.name, reference.target)
        for choice in choices:
            if isinstance(choice, Struct) and choice.model and choice.name == base:
                # A reader that lacks the subclass still has all the fields of its base.
                fallback = None if self.allow_wider else choice
                subclass = self.find_subclass(choice.model, reference.target) or fallback
                return self.shape(reference, subclass) if subclass else stored.shape
        try:
            return self.option(reference, choices)
        except _Mismatch:
            if self.allow_wider:
                return stored.shape
            raise

    def option(self, stored: Field, choices: list[Shape]) -> Shape:
        """Record types are matched by name alone, as two may well have the same fields."""
        named = [it for it in choices if not isinstance(it, Scalar) and it.name == stored.target]
        others = [it for it in choices if not (isinstance(it, Struct) and it.model)]
        for choice in named or others:
            with suppress(_Mismatch):
                return self.shape(stored, choice)
        raise _Mismatch

    def reference(self, name: str, wanted: Shape) -> Reference:
        def inner(target: str, member: Shape) -> Any:
            return self.shape(Field("", FieldType.REFERENCE, target), member)

        plain = self.recogniser.reference(name)
        match self.schemas[name], wanted:
            case ObjectSchema() as stored, Struct() as struct if self.may_be(plain, struct):
                return self.struct(stored, struct)
            case ObjectSchema() as stored, Logical() as value:
                return _logical(stored, value)
            case ObjectSchema(), Scalar() | Wrapper() if is_kind(plain, LogicalKind.WIDE_INTEGER):
                _scalar(FieldType.LONG, wanted)
                return plain
            case ObjectSchema() as stored, Scalar() | Wrapper():
                return _wrapper(stored, wanted)
            case ListSchema(_, element), ListOf() as items:
                return replace(items, name=name, element=inner(element, items.element))
            case SetSchema(_, element, hash_key), SetOf() as members:
                shape = inner(element, members.element)
                return replace(members, name=name, element=shape, hash_key=hash_key)
            case MapSchema(_, key, value_type, hash_key), MapOf() as entries:
                keys, values = inner(key, entries.key), inner(value_type, entries.value)
                return replace(entries, name=name, key=keys, value=values, hash_key=hash_key)
        raise _Mismatch

    def may_be(self, stored: Reference, wanted: Struct) -> bool:
        """A reader's class may have another name. To a producer, that is another type."""
        if wanted.reads_as is tuple:
            names = [it.name for it in getattr(stored, "members", ())]
            return isinstance(stored, Struct) and names == [it.name for it in wanted.members]
        is_other = self.allow_wider or is_kind(stored, LogicalKind.JSON)
        return stored.name == wanted.name or not is_other


def _has_class_for(stored: UnionOf, wanted: Shape) -> bool:
    """Whether what looks like a union is a record, whose fields just happen to have such names."""
    return isinstance(wanted, Struct) and wanted.name == stored.name


def _scalar(stored: FieldType | None, wanted: Shape) -> Scalar:
    scalar = wanted.scalar if isinstance(wanted, Wrapper) else wanted
    if not isinstance(scalar, Scalar) or stored is None:
        raise _Mismatch
    if stored not in _READS_FROM.get(scalar.type, (scalar.type,)):
        raise _Mismatch
    return Scalar(stored, scalar.vector)


def _wrapper(schema: Schema, wanted: Shape) -> Reference:
    if has_fields_of(schema, LogicalKind.ENUM):
        _scalar(FieldType.STRING, wanted)  # An enum can be read as its name.
        return Logical(schema.name, LogicalKind.ENUM)
    return Wrapper(schema.name, _scalar(wrapped_type(schema), wanted))


def _logical(schema: Schema, wanted: Logical) -> Logical:
    for kind in _DATETIMES if wanted.kind is LogicalKind.DATETIME else (wanted.kind,):
        # A Duration has the fields of an Instant, and a Long those of a Date: the name decides.
        is_other = schema.name in WELL_KNOWN_NAMES and schema.name != LOGICAL_NAMES.get(
            kind, "String"
        )
        if has_fields_of(schema, kind) and (kind is LogicalKind.ENUM or not is_other):
            return replace(wanted, name=schema.name, kind=kind)
    raise _Mismatch


def _none() -> None:
    return None
