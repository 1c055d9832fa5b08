"""The shape of a stored type, bound to a model class where there is one.

The data decides what is stored, and the model what Python makes of it. Fields are matched by
stored name. A difference passes if every stored value still reads as the type that the model
declares: another width, text that is inline or referred to, another type name.
"""

from __future__ import annotations

from dataclasses import replace

from corrie.errors import SchemaError
from corrie.schema.classes import shape_of
from corrie.schema.recognise import Recogniser, has_fields_of, wrapped_type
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
    Unloaded,
    Wrapper,
)
from corrie.schema.text import format_field
from corrie.schema.wellknown import LOGICAL_NAMES, WRAPPER_NAMES

_INTEGERS = (FieldType.INT, FieldType.LONG)
_NUMBERS = (*_INTEGERS, FieldType.FLOAT, FieldType.DOUBLE)
_READS_FROM: dict[FieldType, tuple[FieldType, ...]] = {
    FieldType.INT: _INTEGERS,
    FieldType.LONG: _INTEGERS,
    FieldType.FLOAT: _NUMBERS,
    FieldType.DOUBLE: _NUMBERS,
}
_DATETIMES = (LogicalKind.DATETIME, LogicalKind.JAVA_INSTANT, LogicalKind.JAVA_DATE)
_WELL_KNOWN = {*LOGICAL_NAMES.values(), *WRAPPER_NAMES.values()}


def bind(
    schemas: Schemas, type_name: str, model: type | None = None, *, allow_absent: bool = False
) -> Struct:
    """The shape of the records of `type_name`: a `Struct`, even where it reads as a value inside.

    With a model, its members come first and in its order, then those that only the data has.
    One that the data lacks needs a default, unless `allow_absent` says that a filter may have
    left it out.
    """
    schema = schemas.get(type_name)
    if schema is None:
        raise SchemaError(f"there is no type {type_name}, only {', '.join(sorted(schemas))}")
    if not isinstance(schema, ObjectSchema):
        raise SchemaError(f"{type_name} is a collection; read it through a record that holds it")
    recogniser = Recogniser(schemas)
    plain = recogniser.reference(type_name)  # Also refuses what is nested too deeply.
    if model is not None:
        return _Binder(schemas, recogniser, allow_absent).struct(schema, shape_of(model))
    if isinstance(plain, Struct):
        return plain
    return Struct(type_name, [recogniser.member(field) for field in schema.fields])


class _Mismatch(Exception):
    """What is stored does not read as what is wanted. The field around it gives the message."""


class _Binder:
    def __init__(self, schemas: Schemas, recogniser: Recogniser, allow_absent: bool) -> None:
        self.schemas = schemas
        self.recogniser = recogniser
        self.allow_absent = allow_absent
        self.structs: dict[tuple[str, Struct], Struct] = {}

    def struct(self, schema: ObjectSchema, wanted: Struct) -> Struct:
        if (schema.name, wanted) not in self.structs:
            fields = {field.name: field for field in schema.fields}
            members = []
            for member in wanted.members:
                members.append(self.member(schema, fields.pop(member.name, None), wanted, member))
            members += [self.recogniser.member(field, declared=False) for field in fields.values()]
            self.structs[schema.name, wanted] = replace(
                wanted, name=schema.name, members=members, key=schema.key
            )
        return self.structs[schema.name, wanted]

    def member(
        self, schema: ObjectSchema, field: Field | None, owner: Struct, wanted: Member
    ) -> Member:
        assert owner.model is not None
        where = f"{owner.model.__name__}.{wanted.attribute}"
        if field is None:
            default = wanted.default or (_none if wanted.nullable else None)
            if default is None and not self.allow_absent:
                raise SchemaError(
                    f"{where} is not in the data: {schema.name} has no field {wanted.name!r}; "
                    "give it a default in the class"
                )
            return replace(wanted, stored=False, default=default)
        try:
            if field.target is None:
                return replace(wanted, shape=_scalar(field.type, wanted.shape))
            return replace(wanted, shape=self.reference(field.target, wanted.shape))
        except _Mismatch:
            shape = wanted.shape
            declared = shape.type.name.lower() if isinstance(shape, Scalar) else shape.name
            raise SchemaError(
                f"{where} is declared as {declared}, but the data has `{format_field(field)}`; "
                "change the class to match, or leave the field out of it"
            ) from None

    def reference(self, name: str, wanted: Shape) -> Reference:
        schema = self.schemas.get(name)
        match schema, wanted:
            case None, _:
                return Unloaded(name)
            case ObjectSchema() as stored, Struct() as struct:
                return self.struct(stored, struct)
            case ObjectSchema() as stored, Logical() as value:
                return _logical(stored, value)
            case ObjectSchema() as stored, Scalar() | Wrapper():
                return _wrapper(stored, wanted)
            case ListSchema(_, element), ListOf() as items:
                return ListOf(name, self.reference(element, items.element), items.container)
            case SetSchema(_, element, hash_key), SetOf() as members:
                shape = self.reference(element, members.element)
                return SetOf(name, shape, hash_key, members.container)
            case MapSchema(_, key, value_type, hash_key), MapOf() as entries:
                keys = self.reference(key, entries.key)
                return MapOf(name, keys, self.reference(value_type, entries.value), hash_key)
        raise _Mismatch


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
        is_other = schema.name in _WELL_KNOWN and schema.name != LOGICAL_NAMES.get(kind)
        if has_fields_of(schema, kind) and (kind is LogicalKind.ENUM or not is_other):
            return replace(wanted, name=schema.name, kind=kind)
    raise _Mismatch


def _none() -> None:
    return None
