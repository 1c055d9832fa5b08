"""From the schemas of another dataset to the copiers that bring its records into a draft.

Fields are matched by name. One that has a wider type here is converted, as `schema.retyping`
allows, and one that only this dataset has takes its default, or stays null.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import partial

from corrie.engine.storage.dataset import Dataset
from corrie.engine.storage.layout import Layouts
from corrie.engine.views.compiling import reader_of
from corrie.engine.write.copiers import FieldCopier, MembersCopier, ObjectCopier, ValueCopier
from corrie.engine.write.encoders import Encoder, FieldEncoder, UnionEncoder
from corrie.engine.write.encoding import Encoders, InputForm, Targets
from corrie.errors import SchemaError
from corrie.schema.recognise import Recogniser
from corrie.schema.retyping import option_for, widens
from corrie.schema.schemas import FieldType, ObjectSchema, fields_of
from corrie.schema.schemas import targets as referred_types
from corrie.schema.shapes import (
    Member,
    Reference,
    Scalar,
    Shape,
    Struct,
    UnionOf,
    parts_of,
)
from corrie.schema.text import format_field


class Copying:
    def __init__(self, source: Dataset, targets: Targets, defaults: Mapping[str, Struct]) -> None:
        """`defaults` has, by type, the members whose default a record takes if it lacks them."""
        schemas = source.layouts.schemas
        if any(name not in schemas for it in schemas.values() for name in referred_types(it)):
            # A type that was not loaded is then empty, so a reference to it is an error.
            source = source.seen_as(Layouts({**targets.schemas, **schemas}))
        self._source, self._targets, self._defaults = source, targets, defaults
        self._old, self._new = Recogniser(source.layouts.schemas), Recogniser(targets.schemas)
        self._encoders = Encoders(targets, InputForm.STORED_VALUES)
        self._copiers: dict[object, Encoder] = {}

    def copier(self, type_name: str) -> Encoder:
        return self._copier(self._old.reference(type_name), self._new.reference(type_name))

    def _copier(self, old: Reference, new: Reference) -> Encoder:
        return self._targets.once(self._copiers, (old, new), new, partial(self._build, old, new))

    def _build(self, old: Reference, new: Reference) -> Encoder:
        batch, stack = self._targets.batch(new), self._source.by_name[old.name]
        is_object = isinstance(self._targets.schemas[new.name], ObjectSchema)
        if isinstance(new, UnionOf) and not isinstance(old, UnionOf) and old.name != new.name:
            return self._into_union(old, new)
        if is_object and (old.name == new.name or _are_alike(old, new)):
            return ObjectCopier(new, batch, stack, self._fields(old, new))
        if not is_object:
            members = map(self._copier, _references(old), _references(new))
            return MembersCopier(new, batch, stack, *members)
        reader = reader_of(self._source.layouts, old)
        return ValueCopier(self._source, reader, self._encoders.inner(new))

    def _fields(self, old: Reference, new: Reference) -> Iterator[FieldCopier]:
        sources = fields_of(self._source.layouts.schemas[old.name])
        fields = fields_of(self._targets.schemas[new.name])
        positions = {field.name: position for position, field in enumerate(fields)}
        for position, source in enumerate(sources):
            shape, name = self._old.field(source), source.name
            if isinstance(old, UnionOf) and isinstance(new, UnionOf) and name not in positions:
                name = option_for(shape, new).name
            if name in positions:
                field = fields[positions[name]]
                if not widens(shape, self._new.field(field)):
                    raise SchemaError(
                        f"the stored {new.name}.{name} cannot be converted from "
                        f"`{format_field(source)}` to `{format_field(field)}`; "
                        f"publish all of {new.name} anew"
                    )
                step = name if isinstance(new, Struct) else None
                encoder = self._field(shape, self._new.field(field), positions[name], step)
                yield FieldCopier(position, source.type, encoder)
        for member in self._defaults[new.name].members if new.name in self._defaults else ():
            if all(source.name != member.name for source in sources):
                encoder = self._encoders.field(positions[member.name], member.shape, member)
                yield FieldCopier(-1, FieldType.REFERENCE, encoder)

    def _field(self, old: Shape, new: Shape, position: int, name: str | None) -> FieldEncoder:
        """For a scalar it takes the value, and for a reference the ordinal."""
        member = None if name is None else Member(name, name, new)
        if isinstance(old, Scalar) and not isinstance(new, UnionOf):
            return self._encoders.field(position, new, member)
        if isinstance(new, Scalar):
            assert not isinstance(old, Scalar)
            read = partial(reader_of(self._source.layouts, old).read, self._source)
            return FieldEncoder(position, new.type, None, read, member)
        if isinstance(old, Scalar):
            assert isinstance(new, UnionOf)
            target = self._into_union(old, new)
        else:
            target = self._copier(old, new)
        return FieldEncoder(position, FieldType.REFERENCE, target, None, member)

    def _into_union(self, old: Shape, union: UnionOf) -> Encoder:
        option = option_for(old, union)
        field = self._field(old, option.shape, union.options.index(option), None)
        return UnionEncoder(union, self._targets.batch(union), [field], None)


def _are_alike(old: Reference, new: Reference) -> bool:
    """Whether both are unions or both are tuples, whose names change with their members."""
    return type(old) is type(new) and isinstance(old, UnionOf | Struct)


def _references(collection: Reference) -> list[Reference]:
    return [part for part in parts_of(collection) if not isinstance(part, Scalar)]
