"""Which columns the names in `columns` and `exclude` stand for, across renames and restarts.

A name stands for every column that has had it. So a secret that is renamed stays excluded, and a
chosen column that is dropped is no mistake in the list. MySQL's columns have no lasting numbers, so
this follows the statements in the binlog.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TypeAlias

from corrie.replication.tables import Table

NamedColumns: TypeAlias = Mapping[str, list[str]]
"""What the columns of each name are called now. It lacks a chosen one that never changed."""


def standing_for(names: Iterable[str], named: NamedColumns) -> set[str]:
    """In small letters, as the server tells no columns apart by their case."""
    return {it.lower() for name in names for it in (name, *named.get(name, ()))}


def followed(table: Table, named: NamedColumns, changes: Mapping[str, str | None]) -> NamedColumns:
    """After an ALTER TABLE. `changes` has each column's new name, or `None` if it was dropped."""
    result = dict(named)
    for name in (*(table.columns or ()), *table.exclude):
        before = named.get(name, [name])
        if name.lower() in changes:
            before = [*before, name]
        after = sorted({new for it in before if (new := changes.get(it.lower(), it))})
        if after != [name] or name in named:
            result[name] = after
    return result


def to_keep(table: Table, named: NamedColumns) -> NamedColumns:
    """For the checkpoint, once the table is copied."""
    chosen = {name: named[name] for name in table.columns or () if name in named}
    return chosen | {name: named.get(name, [name]) for name in table.exclude}
