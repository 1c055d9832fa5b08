"""Stored fields that the input's class lacks keep their values in the records that it replaces.

Each staged record is paired with the stored one that it stands for, and the missing fields are
copied across. This runs only while a class is behind the data, so it is written in Python.

| a record that | stands for the stored one |
|---|---|
| has a key | with that key |
| is a field, or a map's value | in the same field, or under the same map key |
| is in a list or a set, or is a map's key | that is equal in the fields that the class has |
| is in a list, and has no such equal | at the same position, if no other stands for that one |
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Collection, Hashable, Mapping
from functools import partial
from typing import Any

from corrie.engine.storage.dataset import Dataset
from corrie.engine.views.compiling import field_position
from corrie.engine.write.input_batch import stored_row
from corrie.engine.write.key_operations import find_stored
from corrie.engine.write.type_draft import TypeDraft
from corrie.errors import SchemaError
from corrie.schema.order import holders_of
from corrie.schema.paths import Step, field_at, key_path
from corrie.schema.schemas import ListSchema, MapSchema, ObjectSchema, SetSchema, targets

_ReadRow = Callable[[str, int], list[Any]]


class KeptFields:
    def __init__(
        self, prior: Dataset, drafts: Mapping[str, TypeDraft], kept: Collection[tuple[str, str]]
    ) -> None:
        self._prior, self._drafts = prior, drafts
        self._schemas = prior.layouts.schemas
        self._stored: _ReadRow = partial(stored_row, prior)
        self._positions: dict[str, set[int]] = defaultdict(set)
        for name, field in kept:
            self._positions[name].add(field_position(prior.layouts, name, field))
        self._affected = holders_of(self._schemas, self._positions)
        self._key_paths: dict[str, list[tuple[Step, ...]]] = {}

    def fill_staged(self) -> None:
        """Completes the records that are staged and not yet interned."""
        for name in self._affected:
            for position in self._drafts[name].index.batch.given_positions():
                self._fill(name, position, None)

    def _fill(self, name: str, position: int, ordinal: int | None) -> None:
        """`ordinal` is the stored record in the same place, if there is one."""
        schema, row = self._schemas[name], self._staged(name, position)
        if isinstance(schema, ObjectSchema):
            self._fill_object(schema, position, row, ordinal)
            return
        stored = [] if ordinal is None else self._stored(name, ordinal)
        step = len(targets(schema))
        members, stored_members = row[::step], stored[::step]
        partners = self._pair(targets(schema)[0], members, stored_members)
        if isinstance(schema, ListSchema):
            for index in set(range(min(len(row), len(stored)))).difference(partners.values()):
                partners.setdefault(index, index)
        for side, target in enumerate(targets(schema)):
            if target in self._affected:
                for index, member in enumerate(row[side::step]):
                    partner = stored[partners[index] * step + side] if index in partners else None
                    self._fill(target, member, partner)

    def _fill_object(
        self, schema: ObjectSchema, position: int, row: list[Any], ordinal: int | None
    ) -> None:
        draft, kept = self._drafts[schema.name], self._positions[schema.name]
        if schema.key:
            ordinal = find_stored(draft, self._key(schema, row))
        stored = [None] * len(row) if ordinal is None else self._stored(schema.name, ordinal)
        for index, field in enumerate(schema.fields):
            if index in kept:
                if ordinal is not None:
                    draft.index.batch.copy_field(position, index, self._prior, ordinal)
            elif field.target in self._affected and row[index] is not None:
                self._fill(field.target, row[index], stored[index])

    def _key(self, schema: ObjectSchema, row: list[Any]) -> list[Any]:
        if schema.name not in self._key_paths:
            paths = [key_path(self._schemas, schema.name, path) for path in schema.key]
            if any(field_at(self._schemas, path[-1]).target for path in paths):
                raise SchemaError(
                    f"the key of {schema.name} ends in '!', so fields that the input lacks cannot "
                    "be kept in it; give the input every stored field, or name the others in drop="
                )
            self._key_paths[schema.name] = paths
        key = []
        for (_, first), *rest in self._key_paths[schema.name]:
            value = row[first]
            for name, index in rest:
                value = None if value is None else self._staged(name, value)[index]
            key.append(value)
        return key

    def _pair(self, name: str, staged: list[int], stored: list[int]) -> dict[int, int]:
        """For each staged member that has an equal among the stored ones: the index of each."""
        unpaired: dict[Hashable, deque[int]] = defaultdict(deque)
        for index, ordinal in enumerate(stored):
            unpaired[self._content(self._stored, name, ordinal)].append(index)
        partners = {}
        for index, position in enumerate(staged if stored else ()):
            if equals := unpaired.get(self._content(self._staged, name, position)):
                partners[index] = equals.popleft()
        return partners

    def _content(self, read_row: _ReadRow, name: str | None, value: Any) -> Hashable:
        """A value without its kept fields, the same whether it is staged or stored."""
        if name is None or value is None:
            return value  # type: ignore[no-any-return]
        row, content = read_row(name, value), partial(self._content, read_row)
        match self._schemas[name]:
            case ObjectSchema(_, fields):
                given = (i for i in range(len(fields)) if i not in self._positions[name])
                return tuple(content(fields[i].target, row[i]) for i in given)
            case ListSchema(_, element):
                return tuple(content(element, member) for member in row)
            case SetSchema(_, element):
                return frozenset(content(element, member) for member in row)
            case MapSchema(_, keys, values):
                pairs = zip(row[::2], row[1::2], strict=True)
                return frozenset((content(keys, key), content(values, it)) for key, it in pairs)

    def _staged(self, name: str, position: int) -> list[Any]:
        return self._drafts[name].index.batch.row(position)
