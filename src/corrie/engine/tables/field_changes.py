"""Where two records differ, down to the nested field.

A value's type counts where its field could hold either: in a union or in JSON, 5 differs from 5.0.
Otherwise two types can meet only across a change of schema, and an equal value is no change.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from decimal import Decimal
from difflib import Match, SequenceMatcher
from enum import Enum
from typing import Any, NamedTuple, TypeAlias

from corrie.engine.indexes.text_terms import is_text_object
from corrie.engine.views.plain import to_json
from corrie.engine.views.readers import View
from corrie.engine.views.records import Record, field_values, key_of, shape_of_view
from corrie.errors import BlobError
from corrie.schema.limits import MAX_STORED_DEPTH
from corrie.schema.retyping import value_type
from corrie.schema.shapes import (
    LogicalKind,
    MapOf,
    Shape,
    Struct,
    UnionOf,
    is_kind,
    options_of,
)
from corrie.schema.unions import only_option

Shapes: TypeAlias = tuple[Shape | None, Shape | None]

_MAX_ALIGNED = 2_000
"""Longer lists are compared by position, as lining them up takes quadratic time."""
_MAX_ALIGNING_STEPS = 2_000_000
"""Lists that repeat their members can take cubic time. Past this, they are compared by position."""
_NUMBER_CLASSES = {
    **dict.fromkeys(("INT", "LONG", "WIDE_INTEGER"), (int,)),
    **dict.fromkeys(("FLOAT", "DOUBLE"), (float,)),
    "DECIMAL": (Decimal,),
    "JSON": (int, float),
}


class _Absent(Enum):
    ABSENT = "absent"

    def __repr__(self) -> str:
        return "ABSENT"


ABSENT = _Absent.ABSENT
"""Stands for a field or member that one side does not have. `None` is a null."""


@dataclass(frozen=True)
class FieldChange:
    path: str
    """As in `cast[id=7].name`, `tags[2]`, `prices["EUR"]` or, in JSON, `attrs.colour`."""
    old: Any
    new: Any


class _Side(NamedTuple):
    value: Any
    place: Shape | None = None
    """That of the field or member that holds the value."""

    @property
    def options(self) -> list[Shape]:
        return [] if self.place is None else options_of(self.place)

    @property
    def shape(self) -> Shape | None:
        """Of a record or a collection: the option that it is stored as."""
        value = self.value
        if isinstance(value, View):
            shape: Shape = shape_of_view(value)
            return shape
        structs = (it for it in self.options if isinstance(it, Struct) and _could_be(it, value))
        json = (it for it in self.options if is_kind(it, LogicalKind.JSON))
        return next(structs, None) or next(json, None)


_Pair: TypeAlias = tuple[str, _Side, _Side]
_Steps: TypeAlias = Iterator[FieldChange | _Pair]
"""Changes, and in between them the pairs that are still to be compared."""
_Run: TypeAlias = tuple[int, int, int, int]
"""Its start and end in the old list, and then in the new."""

_NOTHING = _Side(ABSENT)


def field_changes(old: Any, new: Any, shapes: Shapes = (None, None)) -> list[FieldChange]:
    """The shapes are needed only for records that are dicts."""
    return list(_changes(_Side(old, shapes[0]), _Side(new, shapes[1])))


def is_same(old: Record, new: Record) -> bool:
    return next(_changes(_Side(old), _Side(new)), None) is None


def _changes(old: _Side, new: _Side) -> Iterator[FieldChange]:
    """Without recursion, since a tree may be deeper than Python's stack."""
    stack = [_steps("", old, new)]
    while stack:
        step = next(stack[-1], None)
        if step is None:
            stack.pop()
        elif isinstance(step, FieldChange):
            yield step
        elif len(stack) > MAX_STORED_DEPTH:
            raise BlobError(f"records nest more than {MAX_STORED_DEPTH} deep, or hold themselves")
        elif not _is_plainly_same(step[1].value, step[2].value):
            stack.append(_steps(*step))


def _steps(path: str, old: _Side, new: _Side) -> _Steps:
    kinds = {_kind_of(old.value), _kind_of(new.value)}
    if None in kinds:
        if not _is_same_value(old, new):
            yield FieldChange(path, old.value, new.value)
    elif _is_other_option(old, new):
        yield FieldChange(path, old.value, new.value)
    elif kinds <= {Record, dict}:
        yield from _fields(path, old, new)
    elif kinds <= {Mapping, dict}:
        yield from _by_label(path, _entries(old, new), _entries(new, old))
    elif kinds == {tuple} and len(old.value) == len(new.value):
        for position, pair in enumerate(zip(_members(old), _members(new), strict=True)):
            yield f"{path}[{position}]", *pair
    elif kinds <= {Sequence, tuple}:
        yield from _collections(path, old, new)
    else:
        yield FieldChange(path, old.value, new.value)


def _kind_of(value: object) -> type | None:
    if isinstance(value, Record):
        return Record
    if type(value) in (dict, tuple):
        return type(value)
    if isinstance(value, Mapping):
        return Mapping
    is_collection = isinstance(value, Sequence | Set) and not isinstance(value, str | bytes)
    return Sequence if is_collection else None


def _is_plainly_same(old: object, new: object) -> bool:
    return old is new or (type(old) is type(new) and type(old) in (int, str) and old == new)


def _is_same_value(old: _Side, new: _Side) -> bool:
    before, after = old.value, new.value
    if type(before) is type(after):
        return _text(before) == _text(after)
    if _is_number(before) and _is_number(after):
        both = {type(before), type(after)}
        is_equal = _whole(before) == _whole(after)
        return is_equal and not any(both <= _number_classes(side) for side in (old, new))
    if _is_text(before) and _is_text(after) and _text(before) == _text(after):
        return all(
            sum(value_type(it) in ("STRING", "ENUM", "JSON") for it in side.options) < 2
            for side in (old, new)
        )
    return False


def _is_number(value: object) -> bool:
    return type(value) in (int, float, Decimal)


def _is_text(value: object) -> bool:
    return value is not ABSENT and (isinstance(value, str | Enum) or is_text_object(value))


def _number_classes(side: _Side) -> set[type]:
    return {cls for it in side.options for cls in _NUMBER_CLASSES.get(value_type(it) or "", ())}


def _whole(value: Any) -> Any:
    """The integer that a float or a decimal may have been widened from."""
    if type(value) is Decimal:
        return int(value) if value.as_tuple().exponent == 0 else str(value)
    return int(value) if type(value) is float and value.is_integer() else value


def _is_other_option(old: _Side, new: _Side) -> bool:
    unions = [side for side in (old, new) if isinstance(side.place, UnionOf)]
    names = {_name(old.shape), _name(new.shape)} if unions else set()
    return len(names) > 1 and any(names <= set(map(_name, side.options)) for side in unions)


def _name(shape: Shape | None) -> str:
    return getattr(shape, "name", "")


def _could_be(struct: Struct, value: Any) -> bool:
    if not isinstance(value, tuple | dict) or struct.reads_as is not type(value):
        return False
    if struct.reads_as is tuple:
        return len(value) == len(struct.members)
    return {member.attribute for member in struct.members}.issuperset(value)


def _fields(path: str, old: _Side, new: _Side) -> _Steps:
    """A record's null field is as good as none. In a dict, the two differ."""
    before, after = _named(old), _named(new)
    are_dicts = type(old.value) is dict and type(new.value) is dict
    ignored = _undeclared(old) | _undeclared(new)  # Only one side may be read with its class.
    for name in (it for it in before | after if it not in ignored):
        one, other = before.get(name, _NOTHING), after.get(name, _NOTHING)
        if are_dicts or any(it.value is not None and it is not _NOTHING for it in (one, other)):
            is_key = type(old.value) is dict or type(new.value) is dict
            if is_key and not name.replace("-", "_").isidentifier():
                yield f"{path}[{_text(name)}]", one, other
            else:
                yield f"{path}.{name}" if path else name, one, other
    if are_dicts and all(is_kind(side.shape, LogicalKind.JSON) for side in (old, new)):
        yield from _order(path, before, after)


def _undeclared(side: _Side) -> set[str]:
    return {member.name for member in getattr(side.shape, "members", ()) if not member.declared}


def _named(side: _Side) -> dict[str, _Side]:
    shape, is_dict = side.shape, type(side.value) is dict
    if not isinstance(shape, Struct):
        return {name: _Side(value, shape) for name, value in side.value.items()}
    values = side.value if is_dict else field_values(side.value)
    members = ((it.attribute if is_dict else it.name, it) for it in shape.members)
    return {it.name: _Side(values[key], it.shape) for key, it in members if key in values}


def _entries(side: _Side, other: _Side) -> dict[str, _Side]:
    shape = side.shape
    place = shape.value if isinstance(shape, MapOf) else shape
    labels = _labels(side.value, side, other)
    return {it: _Side(value, place) for it, value in zip(labels, side.value.values(), strict=True)}


def _labels(values: Iterable[Any], side: _Side, other: _Side) -> Iterator[str]:
    """For a map's keys or a set's members. A widened number keeps its label."""
    is_widened = _name(side.shape) != _name(other.shape)
    return map(_text, map(_whole, values) if is_widened else values)


def _members(side: _Side) -> list[_Side]:
    shape = side.shape
    if isinstance(shape, Struct):
        return list(map(_Side, side.value, (member.shape for member in shape.members)))
    place = getattr(shape, "element", shape)
    return [_Side(value, place and only_option(place)) for value in side.value]


def _collections(path: str, old: _Side, new: _Side) -> _Steps:
    before, after = _labelled(old, new), _labelled(new, old)
    if before is None or after is None:
        yield from _by_position(path, _members(old), _members(new))
        return
    yield from _by_label(path, before, after)
    if not isinstance(old.value, Set):
        yield from _order(path, before, after)


def _labelled(side: _Side, other: _Side) -> dict[str, _Side] | None:
    """Labels members by key, or a set's by value. `None` means to compare by position."""
    labelled = {}
    for member in _members(side):
        if isinstance(member.value, Record) and (key := shape_of_view(member.value).key):
            [label] = _labels([key_of(member.value)], side, other)
            labelled[f"{key[0] + '=' if len(key) == 1 else ''}{label}"] = member
        elif isinstance(side.value, Set):
            labelled[next(_labels([member.value], side, other))] = member
        else:
            return None
    return labelled if len(labelled) == len(side.value) else None


def _by_label(path: str, old: dict[str, _Side], new: dict[str, _Side]) -> _Steps:
    for label in sorted(old | new):
        yield f"{path}[{label}]", old.get(label, _NOTHING), new.get(label, _NOTHING)


def _order(path: str, old: dict[str, _Side], new: dict[str, _Side]) -> _Steps:
    before, after = [it for it in old if it in new], [it for it in new if it in old]
    if before != after:
        yield FieldChange(f"{path}[order]", before, after)


def _by_position(path: str, old: list[_Side], new: list[_Side]) -> _Steps:
    """One member put in or taken out is one change, not a change of all that follow it."""
    runs = [(0, len(old), 0, len(new))]
    if 1 < max(len(old), len(new)) <= _MAX_ALIGNED:
        before, after = (
            [(type(it.value).__name__, _text(it.value)) for it in side] for side in (old, new)
        )
        runs = _differing_runs(before, after)
    for old_start, old_end, new_start, new_end in runs:
        for step in range(max(old_end - old_start, new_end - new_start)):
            one = old[old_start + step] if old_start + step < old_end else _NOTHING
            other = new[new_start + step] if new_start + step < new_end else _NOTHING
            position = (old_start if other is _NOTHING else new_start) + step
            yield f"{path}[{position}]", one, other


def _differing_runs(old: Sequence[object], new: Sequence[object]) -> list[_Run]:
    start, old_end, new_end = 0, len(old), len(new)
    while start < min(old_end, new_end) and old[start] == new[start]:
        start += 1
    while start < min(old_end, new_end) and old[old_end - 1] == new[new_end - 1]:
        old_end, new_end = old_end - 1, new_end - 1
    try:
        opcodes = _BoundedMatcher(old[start:old_end], new[start:new_end]).get_opcodes()
    except _TooManySteps:
        return [(start, old_end, start, new_end)]
    return [
        (start + old_from, start + old_to, start + new_from, start + new_to)
        for tag, old_from, old_to, new_from, new_to in opcodes
        if tag != "equal"
    ]


class _TooManySteps(Exception):
    pass


class _BoundedMatcher(SequenceMatcher[object]):
    """Each search takes a step for each old member in its range, and for each equal new one."""

    def __init__(self, old: Sequence[object], new: Sequence[object]) -> None:
        super().__init__(None, old, new, autojunk=False)
        counts = Counter(new)
        self._costs = [1 + counts[it] for it in old]
        self._steps = 0

    def find_longest_match(
        self, alo: int = 0, ahi: int | None = None, blo: int = 0, bhi: int | None = None
    ) -> Match:
        self._steps += sum(self._costs[alo:ahi])
        if self._steps > _MAX_ALIGNING_STEPS:
            raise _TooManySteps
        return super().find_longest_match(alo, ahi, blo, bhi)


def _text(value: object) -> str:
    """Text to compare values by. Unlike with `==`, 0.0 differs from -0.0, and NaN equals NaN."""
    return to_json(value).decode()
