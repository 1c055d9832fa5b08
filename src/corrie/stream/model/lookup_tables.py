"""The tables that a pipeline's `lookup()` calls read."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any, TypeAlias

from corrie.consumer import Consumer
from corrie.engine.tables.live import LiveTable
from corrie.engine.tables.table import Table
from corrie.errors import FieldError, NotFoundError, UsageError
from corrie.schema.paths import KeyPart
from corrie.schema.schemas import FieldType
from corrie.schema.shapes import Scalar
from corrie.stream.compiler.program import Path, Program
from corrie.stream.reporting import Warnings
from corrie.stream.settings import error_context, suggestion

TableLike: TypeAlias = Table[Any] | LiveTable[Any] | str | os.PathLike[str] | Mapping[str, str]
Tables: TypeAlias = Mapping[str, Table[Any]]

_CASTS = {
    FieldType.INT: "whole",
    FieldType.LONG: "whole",
    FieldType.FLOAT: "float",
    FieldType.DOUBLE: "float",
    FieldType.BOOLEAN: "bool",
}


class LookupTables:
    """Gives each batch the newest tables that have what the lookups read. Any thread may use it."""

    def __init__(self, program: Program, tables: Callable[[], Tables]) -> None:
        self._program, self._tables = program, tables
        self._warnings = Warnings()
        self._fitting = self._newest = tables()
        with error_context("lookups"):
            self._check(self._fitting)
        for lookup in program.lookups:
            parts = self._fitting[lookup.table].key_parts
            for node, part in zip(lookup.key, parts, strict=True):
                if key_cast(part) == "str":
                    program.used_as_text.add(node)

    def now(self) -> Tables:
        tables, before = self._tables(), self._newest
        if any(table is not before[name] for name, table in tables.items()):
            try:
                self._check(tables)
                self._fitting = tables
            except UsageError as error:
                self._warnings.warn("misfit", f"lookups keep to an older version, as {error}")
            self._newest = tables
        return self._fitting

    def _check(self, tables: Tables) -> None:
        for lookup, fields in self._program.lookups.items():
            if (table := tables.get(lookup.table)) is None:
                raise UsageError(f"there is no table for lookup({lookup.table!r}); name one here")
            key = [part.name for part in table.key_parts] if table.schema.key else []
            if len(key) != len(lookup.key):
                raise UsageError(
                    f"{lookup.table} has the key ({', '.join(key)}), but lookup() gives it "
                    f"{len(lookup.key)} values"
                )
            for path in filter(None, fields):
                _check_path(table, path)


def key_cast(part: KeyPart) -> str:
    """The operation that turns an event's value into this part of a key, or into its text."""
    if isinstance(part.shape, Scalar):
        return _CASTS.get(part.shape.type, "str")
    return "str"


def _check_path(table: Table[Any], path: Path) -> None:
    try:
        kind = table.take([], [str(path[0])]).schema.types[0]
    except FieldError as error:
        raise UsageError(str(error)) from None
    for step in path[1:]:
        if not kind.num_fields:
            raise UsageError(f"lookup() cannot read {step} inside {table.schema.name}.{path[0]}")
        if not hasattr(kind, "get_field_index"):
            return  # A member of a list or a map may be missing from any record.
        if kind.get_field_index(str(step)) < 0:
            hint = suggestion(str(step), [field.name for field in kind])
            raise UsageError(f"{table.schema.name}.{path[0]} has no field {step}; {hint}")
        kind = kind.field(step).type


def open_tables(given: object, resources: ExitStack) -> Callable[[], Tables]:
    """Returns a function that gives each table as it is now. `resources` closes the stores."""
    consumers: dict[str, Consumer] = {}

    def table_of(name: str, source: object) -> Table[Any] | LiveTable[Any]:
        if isinstance(source, Table | LiveTable):
            return source
        store, type_name = _store_and_type(name, source)
        if store not in consumers:
            consumers[store] = resources.enter_context(Consumer(store))
        try:
            return consumers[store].table(type_name)
        except NotFoundError as error:
            raise UsageError(str(error)) from None

    tables = {}
    with error_context("lookups"):
        if not isinstance(given, Mapping | None) or isinstance(given, Table | LiveTable):
            raise UsageError(f"expected names and their tables, not {given!r:.60}")
        for name, source in (given or {}).items():
            with error_context(str(name)):
                tables[name] = table_of(name, source)
    return lambda: _at_one_moment(tables)


def _store_and_type(name: str, source: object) -> tuple[str, str]:
    if isinstance(source, Mapping) and source.keys() in ({"store"}, {"store", "type"}):
        source, name = source["store"], source.get("type", name)
    if not isinstance(source, str | os.PathLike) or not isinstance(name, str):
        raise UsageError(
            'expected a table, the path or URL of a store, or { store = "...", type = "..." }'
        )
    return os.path.expanduser(source), name


def _at_one_moment(tables: Mapping[str, Table[Any] | LiveTable[Any]]) -> Tables:
    """Reads them until two readings agree, so that the tables of one dataset have one version."""
    earlier: Tables = {}
    while True:
        now = {name: it.fixed if isinstance(it, LiveTable) else it for name, it in tables.items()}
        if all(table is earlier.get(name) for name, table in now.items()):
            return now
        earlier = now
