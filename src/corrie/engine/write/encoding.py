"""From shapes to the encoders that put Python values in the batches."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import partial
from typing import Any

from corrie.engine.views.plain import to_dict
from corrie.engine.views.vectors import vector_bytes
from corrie.engine.write.encoders import (
    ElementsEncoder,
    Encoder,
    FieldEncoder,
    LogicalEncoder,
    MapEncoder,
    StructEncoder,
    TupleEncoder,
    UnionEncoder,
    WrapperEncoder,
)
from corrie.engine.write.from_json import parser_for
from corrie.engine.write.input_batch import InputBatch
from corrie.engine.write.nesting import NestedEncoder, Nesting
from corrie.engine.write.omissions import Omissions
from corrie.engine.write.option_choice import OptionChooser
from corrie.engine.write.type_index import TypeWriteIndex
from corrie.errors import SchemaError
from corrie.schema.derive import field_of
from corrie.schema.schemas import FieldType, ObjectSchema, Schemas, fields_of, targets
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
    Wrapper,
    is_kind,
    is_tuple,
    parts_of,
)

_MAX_CACHED_ROOTS = 256
"""Input that alters its type brings a new shape each time."""


class InputForm(Enum):
    OBJECTS = auto()
    OBJECTS_OF_EXACT_CLASSES = auto()
    """A subclass within a record is refused, so that the caller can widen its field."""
    JSON = auto()
    """What `to_json` writes, in which dates, decimals and bytes are text."""
    STORED_VALUES = auto()
    """Values read from other data, whose records may become free-form JSON."""


@dataclass(frozen=True)
class Targets:
    """Where each type's rows are staged."""

    schemas: Schemas
    indexes: Mapping[str, TypeWriteIndex]
    recursive: Collection[str]
    omissions: Omissions
    nesting: Nesting = field(default_factory=Nesting)

    def batch(self, shape: Reference) -> InputBatch:
        schema = self.schemas.get(shape.name)
        if isinstance(shape, ListOf | SetOf | MapOf) and schema is not None:
            members = tuple(getattr(member, "name", None) for member in parts_of(shape))
            if isinstance(schema, ObjectSchema) or targets(schema) != members:
                schema = None
        if schema is None:
            raise _unknown(shape.name)
        return self.indexes[shape.name].batch

    def fields(self, shape: Reference) -> Iterator[tuple[int, Shape, Member | None]]:
        """The position and shape of each field that a shape gives, with its member in a record."""
        if isinstance(shape, Wrapper):
            members = [Member("value", "value", shape.scalar)]
        elif isinstance(shape, Logical):
            members = [
                Member(it.name, it.name, Scalar(it.type)) for it in LOGICAL_FIELDS[shape.kind]
            ]
        elif isinstance(shape, UnionOf):
            members = shape.options
        else:
            assert isinstance(shape, Struct)
            members = [member for member in shape.members if member.stored]
        stored = fields_of(self.schemas.get(shape.name))
        positions = {it: position for position, it in enumerate(stored)}
        for member in members:
            if (position := positions.get(field_of(member))) is None:
                raise _unknown(f"{shape.name}.{member.name}")
            yield position, member.shape, member if isinstance(shape, Struct) else None

    def once(
        self,
        built: dict[Any, Encoder],
        key: Hashable,
        shape: Reference,
        build: Callable[[], Encoder],
    ) -> Encoder:
        """The encoder for `key`. Where `build` leads back to it, it is known by then."""
        if key in built:
            return built[key]
        if not self._nests(shape):
            built[key] = build()
            return built[key]
        nested = built[key] = NestedEncoder(shape, self.batch(shape), self.nesting, key)
        try:
            nested.complete(build())
        except BaseException:
            built.clear()  # Others may already refer to the incomplete one.
            raise
        return nested

    def _nests(self, shape: Reference) -> bool:
        # A union is no level of its own, since Python never sees it.
        is_union = isinstance(shape, UnionOf)
        if is_union and not any(isinstance(it, UnionOf) for it in parts_of(shape)):
            return False
        return shape.name in self.recursive


class Encoders:
    def __init__(self, targets: Targets, form: InputForm) -> None:
        self._targets, self._form = targets, form
        self._roots: dict[Struct, Encoder] = {}
        self._inner: dict[Reference, Encoder] = {}

    def root(self, shape: Struct) -> Encoder:
        """For records that are given by themselves. No union can stand in for their type."""
        encoder = self._roots.get(shape)
        if encoder is None:
            if len(self._roots) > _MAX_CACHED_ROOTS:
                self._roots.clear()
                self._inner.clear()
            build = partial(self._build, shape, refuses_subclasses=False)
            encoder = self._targets.once(self._roots, shape, shape, build)
        return encoder

    def inner(self, shape: Reference) -> Encoder:
        is_exact = self._form is InputForm.OBJECTS_OF_EXACT_CLASSES
        build = partial(self._build, shape, refuses_subclasses=is_exact)
        return self._targets.once(self._inner, shape, shape, build)

    def field(self, position: int, shape: Shape, member: Member | None) -> FieldEncoder:
        if isinstance(shape, Scalar):
            return FieldEncoder(position, shape.type, None, self._converter(shape), member)
        return FieldEncoder(position, FieldType.REFERENCE, self.inner(shape), None, member)

    def _build(self, shape: Reference, *, refuses_subclasses: bool) -> Encoder:
        batch, omissions = self._targets.batch(shape), self._targets.omissions
        if isinstance(shape, MapOf):
            return MapEncoder(shape, batch, self.inner(shape.key), self.inner(shape.value))
        if isinstance(shape, ListOf | SetOf):
            element = self.inner(shape.element)
            return ElementsEncoder(shape, batch, element, isinstance(shape, SetOf))
        if isinstance(shape, Logical):
            parts = self._targets.fields(shape)
            fields = [FieldEncoder(at, field_type(it), None, None, None) for at, it, _ in parts]
            return LogicalEncoder(shape, batch, fields, self._converter(shape), omissions)
        fields = [self.field(*it) for it in self._targets.fields(shape)]
        if isinstance(shape, Wrapper):
            return WrapperEncoder(shape, batch, fields[0])
        if isinstance(shape, UnionOf):
            is_json = self._form is InputForm.JSON
            chooser = OptionChooser(shape, is_json=is_json) if len(fields) > 1 else None
            return UnionEncoder(shape, batch, fields, chooser)
        if is_tuple(shape):
            return TupleEncoder(shape, batch, fields)
        return StructEncoder(shape, batch, fields, omissions, refuses_subclasses)

    def _converter(self, shape: Scalar | Logical) -> Callable[[Any], object] | None:
        if isinstance(shape, Scalar) and shape.vector is not None:
            return partial(vector_bytes, form=shape.vector)
        if self._form is InputForm.STORED_VALUES and is_kind(shape, LogicalKind.JSON):
            return to_dict
        return parser_for(shape) if self._form is InputForm.JSON else None


def field_type(shape: Shape) -> FieldType:
    return shape.type if isinstance(shape, Scalar) else FieldType.REFERENCE


def _unknown(name: str) -> SchemaError:
    return SchemaError(
        f"{name} is not in the producer's schemas in that form; give its class to Producer()"
    )
