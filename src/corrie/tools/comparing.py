"""What differs between two states: by key, and down to the nested field."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from difflib import SequenceMatcher
from enum import Enum
from typing import Any, Literal

from corrie.engine.state import Changes, State
from corrie.engine.views.plain import to_json
from corrie.engine.views.records import Record, field_values, key_of, shape_of_view
from corrie.producer.model import stored_roots
from corrie.tools.keys import sort_key

Kind = Literal["added", "removed", "modified"]

_MAX_ALIGNED = 2_000
"""Longer lists are compared by position, as lining them up takes quadratic time."""


class _Absent(Enum):
    ABSENT = "absent"

    def __repr__(self) -> str:
        return "ABSENT"


ABSENT = _Absent.ABSENT
"""Stands for a field or member that one side does not have. `None` is a null."""


@dataclass(frozen=True)
class FieldChange:
    path: str
    """As in `cast[id=7].name`, `tags[2]` or `prices["EUR"]`."""
    old: Any
    new: Any


@dataclass(frozen=True)
class RecordChange:
    type: str
    key: Any
    """None for a type without a key, whose records are only ever added and removed."""
    old: Any
    new: Any
    """`old` is None for a record that was added, and `new` for one that was removed."""

    @property
    def kind(self) -> Kind:
        return "added" if self.old is None else "removed" if self.new is None else "modified"

    @property
    def fields(self) -> list[FieldChange]:
        return field_changes(self.old, self.new) if self.kind == "modified" else []


def compare(
    old: State, new: State, *, types: type | str | Iterable[type | str] = ()
) -> Iterator[RecordChange]:
    """The changes of `types`, or of the root types, in key order. The stores may differ."""
    diff = new.diff(old)
    models = [types] if isinstance(types, type | str) else list(types)
    for model in models or changeable_roots(old, new):
        changes = diff[model]
        yield from in_key_order((new if model in new else old)[model].schema.name, changes)


def changeable_roots(old: State, new: State) -> list[str]:
    roots = {(name, state) for state in (old, new) for name in stored_roots(state)}
    return sorted({name for name, state in roots if hasattr(state.schemas.get(name), "fields")})


def in_key_order(name: str, changes: Changes[Any]) -> list[RecordChange]:
    sides = [
        *((key, record, None) for key, record in changes.removed.items()),
        *((key, None, record) for key, record in changes.added.items()),
        *((key, *pair) for key, pair in changes.modified.items()),
    ]
    found = [
        RecordChange(name, None if isinstance(key, Record) else key, old, new)
        for key, old, new in sides
    ]
    try:
        return sorted(found, key=lambda change: sort_key(change.key))
    except TypeError:  # The key has changed its type.
        return found


def field_changes(old: Any, new: Any) -> list[FieldChange]:
    return list(_changes("", old, new))


def _changes(path: str, old: Any, new: Any) -> Iterator[FieldChange]:
    if isinstance(old, Record) and isinstance(new, Record):
        before, after = field_values(old), field_values(new)
        for name in before | after:
            sides = before.get(name, ABSENT), after.get(name, ABSENT)
            if any(side is not None and side is not ABSENT for side in sides):
                yield from _changes(f"{path}.{name}" if path else name, *sides)
    elif isinstance(old, Mapping) and isinstance(new, Mapping):
        yield from _by_label(path, *({_text(k): v for k, v in m.items()} for m in (old, new)))
    elif _is_collection(old) and _is_collection(new):
        yield from _members(path, old, new)
    elif old is ABSENT or new is ABSENT or _text(old) != _text(new) or type(old) is not type(new):
        yield FieldChange(path, old, new)


def _members(path: str, old: Any, new: Any) -> Iterator[FieldChange]:
    before, after = _labelled(old), _labelled(new)
    if before is None or after is None:
        yield from _by_position(path, list(old), list(new))
        return
    yield from _by_label(path, before, after)
    kept = [
        [label for label in side if label in before and label in after] for side in (before, after)
    ]
    if not isinstance(old, Set) and kept[0] != kept[1]:
        yield FieldChange(f"{path}[order]", *kept)


def _labelled(members: Any) -> dict[str, Any] | None:
    """Labels members by key, or a set's by value. `None` means to compare by position."""
    labelled = {}
    for member in members:
        if isinstance(member, Record) and (key := shape_of_view(member).key):
            labelled[f"{key[0] + '=' if len(key) == 1 else ''}{_text(key_of(member))}"] = member
        elif isinstance(members, Set):
            labelled[_text(member)] = member
    return labelled if len(labelled) == len(members) else None


def _by_label(path: str, old: dict[str, Any], new: dict[str, Any]) -> Iterator[FieldChange]:
    for label in sorted(old | new):
        yield from _changes(f"{path}[{label}]", old.get(label, ABSENT), new.get(label, ABSENT))


def _by_position(path: str, old: list[Any], new: list[Any]) -> Iterator[FieldChange]:
    """One member put in or taken out is one change, not a change of all that follow it."""
    runs = [(0, len(old), 0, len(new))]
    if max(len(old), len(new)) <= _MAX_ALIGNED:
        matcher = SequenceMatcher(None, list(map(_text, old)), list(map(_text, new)), False)
        runs = [run[1:] for run in matcher.get_opcodes() if run[0] != "equal"]
    for old_start, old_end, new_start, new_end in runs:
        for step in range(max(old_end - old_start, new_end - new_start)):
            before = old[old_start + step] if old_start + step < old_end else ABSENT
            after = new[new_start + step] if new_start + step < new_end else ABSENT
            position = (old_start if after is ABSENT else new_start) + step
            yield from _changes(f"{path}[{position}]", before, after)


def _is_collection(value: object) -> bool:
    return isinstance(value, Sequence | Set) and not isinstance(value, str | bytes | Record)


def _text(value: object) -> str:
    """Text to compare values by. Unlike with `==`, 0.0 differs from -0.0, and NaN equals NaN."""
    return to_json(value).decode()
