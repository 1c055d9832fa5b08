"""Links between the records of a replicated dataset, along its database's foreign keys."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from corrie.engine.state import State
from corrie.store.format.position import Checkpoint, ForeignKey
from corrie.tools.explorer.cells import Cell, record_cell
from corrie.tools.explorer.filtering import Condition
from corrie.tools.explorer.members import Value
from corrie.tools.explorer.naming import record_link
from corrie.tools.explorer.request import PageRequest, link
from corrie.tools.keys import key_texts


def checkpoint_of(request: PageRequest) -> Checkpoint | None:
    """Of the newest version, if a replicator published it."""
    head = request.look.head
    return None if head is None else Checkpoint.in_metadata(head.metadata)


class ForeignKeys:
    """Those of the newest version, as far as the page's version has their fields."""

    def __init__(self, request: PageRequest, type_name: str) -> None:
        self._request, state = request, request.state
        checkpoint = checkpoint_of(request)
        keys = [
            it
            for it in (checkpoint.foreign_keys if checkpoint else ())
            if _has(state, it.type, it.fields) and _has(state, it.target, it.target_fields)
        ]
        self._outgoing = [it for it in keys if it.type == type_name]
        self._incoming = [it for it in keys if it.target == type_name]

    def linked(self, fields: Mapping[str, Value], cells: dict[str, Cell]) -> dict[str, Cell]:
        """A record's cells, with a link in each that refers to another record."""
        for key in self._outgoing:
            if target := self._target(key, fields):
                for name in key.fields:
                    cells[name] = replace(cells[name], href=target.href, caption=target.caption)
        return cells

    def referrers(
        self, fields: Mapping[str, Value]
    ) -> Iterator[tuple[ForeignKey, list[Condition]]]:
        """For each key that can lead to this record, the conditions that find where it does."""
        for key in self._incoming:
            values = [fields[name].value for name in key.target_fields]
            if None not in values:
                yield key, _equal(key.fields, values)

    def _target(self, key: ForeignKey, fields: Mapping[str, Value]) -> Cell | None:
        values, table = [fields[name].value for name in key.fields], self._request.state[key.target]
        if None in values:
            return None
        by_field = dict(zip(key.target_fields, values, strict=True))
        if by_field.keys() != {part.name for part in table.key_parts}:
            query = Condition.as_query(_equal(key.target_fields, values))
            return Cell(
                "text", href=link("type", type=key.target, v=self._request.version, **query)
            )
        parts = tuple(by_field[part.name] for part in table.key_parts)
        # A condition on the other table's rows may have left the record out.
        record = table.get(parts if len(parts) > 1 else parts[0])
        if record is None:
            return None
        return record_cell(record, record_link(record, self._request.version))


def _equal(names: tuple[str, ...], values: list[Any]) -> list[Condition]:
    texts = key_texts(tuple(values))
    return [Condition(name, "exact", text) for name, text in zip(names, texts, strict=True)]


def _has(state: State, type_name: str, names: tuple[str, ...]) -> bool:
    fields = getattr(state.schemas.get(type_name), "fields", ())
    return {field.name for field in fields}.issuperset(names)
