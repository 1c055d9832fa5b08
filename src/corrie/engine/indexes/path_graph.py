"""The paths of a computed index, as one graph over the stored types.

A node is a type together with what is left of each path there. Paths share a node for as long as
they go the same way, which keeps them on the same member of a collection. The graph has a cycle
where a union holds a list of itself.

The nodes name types and fields by value, and no classes, so they can name an index in any state
and any process.
"""

from __future__ import annotations

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple, TypeAlias

from corrie.engine.indexes.index_paths import (
    Names,
    names_in,
    next_hop,
    not_a_record,
    not_a_value,
    past_a_value,
)
from corrie.errors import CorrieError, FieldError, SchemaError
from corrie.schema.derive import field_of
from corrie.schema.limits import MAX_DEPTH
from corrie.schema.schemas import Field
from corrie.schema.shapes import (
    ListOf,
    Logical,
    LogicalKind,
    MapOf,
    Reference,
    Scalar,
    SetOf,
    Shape,
    Struct,
    UnionOf,
    Unloaded,
    Wrapper,
    is_kind,
    key_fields,
)
from corrie.schema.wellknown import WELL_KNOWN_NAMES

Rests: TypeAlias = tuple[tuple[int, Names], ...]
"""The numbers of some paths, each with the names that are left of it."""

Leaf: TypeAlias = Scalar | Logical


class NodeKind(IntEnum):
    SCALAR = 0
    OBJECT = 1
    COLLECTION = 2
    UNION = 3
    DEAD_END = 4
    """A path ends at what is neither a value nor null, so no lookup finds it."""


class Node(NamedTuple):
    kind: NodeKind
    type_name: str = ""
    edges: tuple[tuple[Field | int, int, str], ...] = ()
    """A field or a side of an entry, the number of the node that it leads to, and its type."""
    ends: Rests = ()
    """The paths whose value this is. Only inside JSON are any names left."""
    logical: LogicalKind | None = None
    fields: tuple[Field, ...] = ()
    """Those that give a value its term."""
    is_selected: bool = False


class PathGraph:
    """Node 0 is the record. A path is an error only if it fails in every option of a union."""

    def __init__(self, root: Struct, paths: Sequence[str], select: str | None = None) -> None:
        every = [*paths] if select is None else [*paths, select]
        rests = tuple(enumerate(map(names_in, every)))
        self.leaves: list[list[Leaf]] = [[] for _ in paths]
        """For each path, the shapes that it can end at."""
        self.selected: dict[int, Reference] = {}
        """By node."""
        self._select = len(paths)
        self._places = [f"{root.name}.{path}" for path in every]
        self._errors: list[list[CorrieError]] = [[] for _ in every]
        self._numbers: dict[tuple[Shape, Rests, bool], int] = {}
        self._pending: list[tuple[Shape, Rests, bool]] = []
        if any(len(names) > MAX_DEPTH for _, names in rests):
            raise SchemaError(f"a path of {root.name} has more than {MAX_DEPTH} names")
        self._number(root, rests)
        self.nodes = tuple(self._node(at, *place) for at, place in enumerate(self._pending))
        for found, errors, place in zip(
            [*self.leaves, self.selected], self._errors, self._places, strict=False
        ):
            if not found:
                raise max(errors, key=_telling, default=SchemaError(f"{place} never ends"))

    def _number(self, shape: Shape, rests: Rests, *, is_option: bool = False) -> int:
        place = shape, rests, is_option
        if place not in self._numbers:
            self._numbers[place] = len(self._pending)
            self._pending.append(place)
        return self._numbers[place]

    def _node(self, number: int, shape: Shape, rests: Rests, is_option: bool) -> Node:
        if isinstance(shape, UnionOf):
            is_choice = len(shape.options) > 1
            options = tuple(
                (field_of(it), self._number(it.shape, rests, is_option=is_choice), _name(it.shape))
                for it in shape.options
            )
            return Node(NodeKind.UNION if is_choice else NodeKind.OBJECT, shape.name, options)
        onward: dict[Field | int, tuple[Shape, list[tuple[int, Names]]]] = {}
        ends, is_dead = [], isinstance(shape, Unloaded)
        for path, names in rests:
            where, to_value = self._places[path], path != self._select
            try:
                if is_kind(shape, LogicalKind.JSON):
                    hop = None
                elif is_option and names == ("value",) and _name(shape) in WELL_KNOWN_NAMES:
                    raise past_a_value(where, "value")  # It means the field of another option.
                else:
                    hop = next_hop(where, shape, names, to_value=to_value)
            except (FieldError, SchemaError) as error:
                self._errors[path].append(error)
                continue
            if hop is not None:
                onward.setdefault(hop.through, (hop.shape, []))[1].append((path, hop.names))
            elif not to_value:
                if isinstance(shape, Scalar) or (names and is_kind(shape, LogicalKind.JSON)):
                    self._errors[path].append(not_a_record(where))
                else:
                    self.selected[number] = shape
            elif isinstance(shape, Scalar | Logical | Wrapper):
                self.leaves[path].append(shape.scalar if isinstance(shape, Wrapper) else shape)
                ends.append((path, names if is_kind(shape, LogicalKind.JSON) else ()))
            else:
                self._errors[path].append(not_a_value(where, shape))
                is_dead = True
        if is_dead:
            return Node(NodeKind.DEAD_END)
        if isinstance(shape, Scalar):
            return Node(NodeKind.SCALAR, ends=tuple(ends))
        edges = tuple(
            (through, self._number(inner, tuple(left)), _name(inner))
            for through, (inner, left) in onward.items()
        )
        is_entered = bool(edges) and isinstance(shape, ListOf | SetOf | MapOf)
        return Node(
            NodeKind.COLLECTION if is_entered else NodeKind.OBJECT,
            shape.name,
            edges,
            tuple(ends),
            shape.kind if isinstance(shape, Logical) else None,
            _term_fields(shape),
            number in self.selected,
        )


def _name(shape: Shape) -> str:
    return "" if isinstance(shape, Scalar) else shape.name


def _term_fields(shape: Shape) -> tuple[Field, ...]:
    if isinstance(shape, Wrapper):
        return (Field("value", shape.scalar.type),)
    return key_fields(shape.kind) if isinstance(shape, Logical) else ()


def _telling(error: CorrieError) -> tuple[bool, bool, bool]:
    """Of the options' errors, the best names a field that was misspelt or left out."""
    text = str(error)
    return "did you mean" in text, not isinstance(error, FieldError), "no stored field" in text
