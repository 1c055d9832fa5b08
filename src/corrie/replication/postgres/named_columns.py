"""Which columns the names in `columns` and `exclude` stand for, across renames and restarts.

A name stands for every column that has had it. So a secret that is renamed stays excluded, and a
chosen column that is dropped is no mistake in the list.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from corrie.replication.postgres.catalog import Description


class NamedColumns(NamedTuple):
    table_id: int
    numbers: dict[str, list[int]]

    @classmethod
    def of(
        cls, names: Iterable[str], table: Description, earlier: Iterable[NamedColumns]
    ) -> NamedColumns:
        """It lacks a name that no column has had."""
        now = {it.name: [it.number] for it in table.columns}
        known = [now, *(it.numbers for it in earlier if it.table_id == table.id)]
        numbers = {name: sorted({n for it in known for n in it.get(name, ())}) for name in names}
        return cls(table.id, {name: it for name, it in numbers.items() if it})

    def numbers_of(self, names: Iterable[str]) -> set[int]:
        return {number for name in names for number in self.numbers.get(name, ())}

    def to_keep(self, table: Description, excluded: Iterable[str]) -> NamedColumns:
        """For the checkpoint, which must stay small. Most chosen columns still have their names."""
        plain = {(it.name, it.number) for it in table.columns if it.name not in excluded}
        numbers = {name: it for name, it in self.numbers.items() if (name, *it) not in plain}
        return NamedColumns(self.table_id, numbers)
