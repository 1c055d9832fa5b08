"""What the schemas and the data show of the classes that wrote them, for generating classes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable

from corrie.engine.arrow import gathering
from corrie.engine.base.memory import Buffer
from corrie.engine.state import State
from corrie.engine.storage import ordinals
from corrie.engine.write.referrers import referrers_of
from corrie.schema.recognise import Recogniser
from corrie.schema.schemas import Field, FieldType, fields_of
from corrie.schema.shapes import (
    LogicalKind,
    Reference,
    Scalar,
    Shape,
    Struct,
    UnionOf,
    Wrapper,
    is_kind,
    parts_of,
)
from corrie.schema.unions import base_name, stores_null, tag_in, union_of
from corrie.schema.wellknown import WRAPPER_NAMES, referenced


def declared_options(union: UnionOf) -> list[Reference]:
    """Without subclasses and wide integers, which a producer adds once a value needs them."""
    options = [(it.name, referenced(it.shape)) for it in union.options]
    own = [shape for name, shape in options if not base_name(name, shape.name)]
    # A union keeps its name as it gains options, and those come last.
    firsts = (own[:count] for count in range(1, len(own)))
    declared = next((it for it in firsts if union_of(it).name == union.name), own)
    return declared or [shape for _, shape in options]


class StoredForms:
    def __init__(self, state: State, shapes: Recogniser) -> None:
        self._state, self._shapes = state, shapes
        self.bases: dict[str, list[str]] = defaultdict(list)
        """By subclass, the nearest first."""
        self.wrapped_options: set[str] = set()
        """Types of one value that need a class, or a union could not tell them from that value."""
        self._subclasses: dict[str, list[str]] = defaultdict(list)
        self._tags: dict[str, tuple[str, str]] = {}
        self._nones: dict[str, Buffer] = {}
        self._typed_dicts: dict[str, bool] = {}
        for shape in map(shapes.reference, state.schemas):
            if isinstance(shape, UnionOf):
                self._read_options(shape)
        for bases in self.bases.values():
            bases.sort(key=lambda base: (-len(self.ancestors(base)), -len(self._fields(base))))

    def ancestors(self, name: str) -> set[str]:
        return _closure(name, lambda it: self.bases.get(it, [])) - {name}

    def family(self, name: str) -> set[str]:
        """The type, and all that inheritance joins it to."""
        return _closure(name, lambda it: self.bases.get(it, []) + self._subclasses.get(it, []))

    def literal(self, name: str, field: Field) -> str | None:
        """The value of the field, if it is the type's tag in a union."""
        key, value = self._tags.get(name, (None, None))
        is_text = field.type is FieldType.STRING or field.target == WRAPPER_NAMES[FieldType.STRING]
        return value if key == field.name and is_text else None

    def outer_tag(self, name: str) -> tuple[str, str] | None:
        """The type's tag, if none of its fields holds it."""
        tag = self._tags.get(name)
        return None if tag and any(it.name == tag[0] for it in self._fields(name)) else tag

    def has_nulls(self, name: str, field: Field) -> bool:
        """In the type or in a subclass. A type without records may get them."""
        heirs = _closure(name, lambda it: self._subclasses.get(it, []))
        stacks = [
            (self._state.data.by_name[it], self._fields(it).index(field))
            for it in heirs
            if field in self._fields(it)
        ]
        return not any(stack.count for stack, _ in stacks) or any(
            gathering.count_nulls(stack, stack.ordinals(), position) for stack, position in stacks
        )

    def may_be_none(self, member: Shape) -> bool:
        """Of the members of a collection."""
        if not isinstance(member, UnionOf):
            return False
        return member.name == union_of(parts_of(member)[:1]).name or bool(self._none(member).size)

    def is_ever_none(self, union: UnionOf) -> bool:
        """In a collection, or in any field."""
        fields = ((name, it) for name in self._state.schemas for it in self._fields(name))
        return self.may_be_none(union) or any(
            self.has_nulls(name, field) for name, field in fields if field.target == union.name
        )

    def stores_none(self, name: str, field: Field) -> bool:
        """Whether the field has a form for `None` other than a null, or may have used one."""
        shape = self._shapes.field(field)
        if isinstance(shape, Scalar) or not stores_null(shape):
            return False
        if isinstance(shape, UnionOf) and len(shape.options) == 1:
            return self.may_be_none(shape)
        nones = self._none(shape)
        return bool(nones.size and referrers_of(self._state.data, name, shape.name, nones).size)

    def is_typed_dict(self, name: str) -> bool:
        """Only a `TypedDict` tells `None` from a null, which stands for a key that is absent."""
        if name not in self._typed_dicts:
            shape = self._shapes.reference(name)
            is_record = isinstance(shape, Struct) and shape.reads_as is None
            self._typed_dicts[name] = (
                is_record
                and len(self.family(name)) == 1
                and any(self.stores_none(name, field) for field in self._fields(name))
            )
        return self._typed_dicts[name]

    def _read_options(self, union: UnionOf) -> None:
        for option in union.options:
            shape = referenced(option.shape)
            is_named = isinstance(shape, Wrapper) and shape.name not in WRAPPER_NAMES.values()
            if is_named and len(union.options) > 1:
                self.wrapped_options.add(shape.name)
            if tag := tag_in(option.name):
                self._tags[shape.name] = tag
            base = base_name(option.name, shape.name) or shape.name
            is_new = base not in self.bases[shape.name] and base != shape.name
            if base in self._state.schemas and is_new and shape.name not in self.ancestors(base):
                self.bases[shape.name].append(base)
                self._subclasses[base].append(shape.name)

    def _fields(self, name: str) -> tuple[Field, ...]:
        return fields_of(self._state.schemas[name])

    def _none(self, shape: Reference) -> Buffer:
        """The records of a union, or of JSON, that read as `None`."""
        if shape.name not in self._nones:
            none = "null" if is_kind(shape, LogicalKind.JSON) else None
            rows = self._state.data.dump(shape.name).items()
            found = (at for at, row in rows if all(value == none for value in row.values()))
            self._nones[shape.name] = ordinals.of(found)
        return self._nones[shape.name]


def _closure(name: str, related: Callable[[str], list[str]]) -> set[str]:
    pending, found = [name], set()
    for each in pending:
        if each not in found:
            found.add(each)
            pending += related(each)
    return found
