"""What differs between two states: by key, and down to the nested field."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from corrie.engine.state import Changes, State
from corrie.engine.tables.field_changes import FieldChange, Shapes, field_changes
from corrie.engine.tables.table import Table, type_name_in
from corrie.engine.views.records import Record
from corrie.errors import SchemaError
from corrie.producer.model import stored_roots
from corrie.schema.order import reachable
from corrie.schema.retyping import retyped_fields
from corrie.schema.schemas import Field
from corrie.store.format.tags import roots_of
from corrie.tools.keys import sort_key

Kind = Literal["added", "removed", "modified"]
Types = type | str | Iterable[type | str]


@dataclass(frozen=True)
class TypeChange:
    """A field that two states both have, under different types."""

    type: str
    field: str
    old: str
    new: str
    """As a schema names it: `long`, or `ListOfString`."""


@dataclass(frozen=True)
class RecordChange:
    type: str
    key: Any
    """None for a type without a key, whose records are only ever added and removed."""
    old: Any
    new: Any
    """`old` is None for a record that was added, and `new` for one that was removed."""
    _shapes: Shapes = field(default=(None, None), repr=False, compare=False)

    @property
    def kind(self) -> Kind:
        return "added" if self.old is None else "removed" if self.new is None else "modified"

    @property
    def fields(self) -> list[FieldChange]:
        return field_changes(self.old, self.new, self._shapes) if self.kind == "modified" else []


def compare(old: State, new: State, *, types: Types = ()) -> Iterator[RecordChange]:
    """The changes of `types`, or of the root types, in key order. The stores may differ."""
    diff = new.diff(old)
    for model in _listed(types) or changeable_roots(old, new):
        changes = diff[model]
        before, after = (
            table_of(it, model).reader.shape if model in it else None for it in (old, new)
        )
        name = type_name_in((new if model in new else old).schemas, model)
        yield from in_key_order(name, changes, (before, after))


def type_changes(old: State, new: State, *, types: Types = ()) -> list[TypeChange]:
    """The fields that have changed their type, in `types` and all that they hold, or anywhere."""
    models = _listed(types)
    names = [type_name_in(new.schemas, model) for model in models if model in new]
    within = reachable(new.schemas, names) if models else new.schemas
    return [
        TypeChange(name, before.name, _type_of(before), _type_of(after))
        for name, before, after in retyped_fields(old.schemas, new.schemas)
        if name in within
    ]


def change_counts(old: State | None, new: State) -> dict[str, dict[str, int]]:
    """Records added, modified and removed, for each root type that changed."""
    if old is None:
        sizes = new.sizes()
        names = [name for name in new.diff(new) if name in _roots(new)]
        return {name: {"added": sizes[name].records, "modified": 0, "removed": 0} for name in names}
    diff, roots = new.diff(old), _roots(new) | _roots(old)
    return {
        name: {
            "added": len(changes.added),
            "modified": len(changes.modified),
            "removed": len(changes.removed),
        }
        for name in diff
        if name in roots and (changes := diff[name])
    }


def table_of(state: State, model: type | str) -> Table[Any]:
    """Across a change of type a class may not fit. The state is then read without it."""
    try:
        return state[model]
    except SchemaError:
        return state[type_name_in(state.schemas, model)]


def changeable_roots(old: State, new: State) -> list[str]:
    roots = {(name, state) for state in (old, new) for name in stored_roots(state)}
    return sorted({name for name, state in roots if hasattr(state.schemas.get(name), "fields")})


def in_key_order(
    name: str, changes: Changes[Any], shapes: Shapes = (None, None)
) -> list[RecordChange]:
    sides = [
        *((key, record, None) for key, record in changes.removed.items()),
        *((key, None, record) for key, record in changes.added.items()),
        *((key, *pair) for key, pair in changes.modified.items()),
    ]
    found = [
        RecordChange(name, None if isinstance(key, Record) else key, old, new, shapes)
        for key, old, new in sides
    ]
    try:
        return sorted(found, key=lambda change: sort_key(change.key))
    except TypeError:  # The key has changed its type.
        return found


def _roots(state: State) -> frozenset[str]:
    return roots_of(state.tags, state.state_tag) or frozenset(state.schemas)


def _listed(types: Types) -> list[type | str]:
    return [types] if isinstance(types, type | str) else list(types)


def _type_of(stored: Field) -> str:
    return stored.target or stored.type.name.lower()
