"""States that are made from rows read straight from the database, for tests and development.

They are real tables of corrie's, so records and indexes behave as they do with a replicator.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import make_dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import lru_cache
from typing import Annotated, Any, TypeAlias
from uuid import UUID

from corrie.engine.tables.table import Table
from corrie.orm.description import Json, type_name_of
from corrie.orm.rows import Tables
from corrie.orm.selection import SelectedTable
from corrie.schema.markers import FieldName, record

Rows: TypeAlias = Sequence[Sequence[Any]]

_STORED = (bool, int, float, Decimal, str, bytes, UUID, datetime, date, time, timedelta)


class DirectStates:
    def __init__(self) -> None:
        self._last: dict[str, tuple[str, Table[Any]]] = {}

    def state(self, read: Iterable[tuple[SelectedTable, Rows]]) -> Tables:
        """A table whose rows are as they were last time is not built again."""
        tables = {}
        for selected, rows in read:
            # Unlike ==, the text tells 1 from True, and Decimal("1.0") from Decimal("1.00").
            text, last = repr(rows), self._last.get(selected.name)
            if last is None or last[0] != text:
                last = self._last[selected.name] = text, _table(selected, rows)
            tables[type_name_of(selected.name)] = last[1]
        return tables


def _table(selected: SelectedTable, rows: Rows) -> Table[Any]:
    from corrie.testing.states import state_of

    fields, columns = [], []
    for number, column in enumerate(selected.columns):
        values = [row[number] for row in rows]
        if column.holds is not Json:
            values = list(map(_storable, values))
        fields.append((column.name, _annotation(values, column.holds)))
        columns.append(values)
    name = type_name_of(selected.name)
    cls = _row_class(name, tuple(fields), tuple(it.name for it in selected.key))
    return state_of([cls(*row) for row in zip(*columns, strict=True)], types=[cls])[name]


def _storable(value: Any) -> Any:
    """The replicator gives any other type as its text."""
    if value is None or isinstance(value, (*_STORED, dict)):
        return value
    if isinstance(value, list):
        return list(map(_storable, value))
    return bytes(value) if isinstance(value, memoryview) else str(value)


def _annotation(values: list[Any], holds: type) -> Any:
    """The values decide, since a custom field may not say what it holds."""
    present = [it for it in values if it is not None]
    if holds is Json or any(isinstance(it, dict) for it in present):
        return Any
    kinds = {next(it for it in (*_STORED, list) if isinstance(value, it)) for value in present}
    if len(kinds) > 1:
        return float | None if kinds == {int, float} else Any
    kind = kinds.pop() if kinds else holds
    if kind is list:
        element = _annotation([it for some in present for it in some], str)
        return list[element] | None  # type: ignore[valid-type]
    return kind | None


@lru_cache(maxsize=1024)
def _row_class(name: str, fields: tuple[tuple[str, Any], ...], key: tuple[str, ...]) -> type:
    members = [
        (f"f{number}", Annotated[annotation, FieldName(column)])
        for number, (column, annotation) in enumerate(fields)
    ]
    return record(make_dataclass("Row", members), key=key, name=name)
