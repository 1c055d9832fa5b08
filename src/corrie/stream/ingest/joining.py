"""Adds the fields that `lookup()` reads to a batch of events, as further columns."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from typing import Any
from uuid import UUID

import pyarrow as pa

from corrie.engine.arrow.gathering import presence
from corrie.engine.arrow.keys import find_all
from corrie.engine.arrow.output import to_arrow
from corrie.engine.tables.table import Table
from corrie.schema.paths import KeyPart
from corrie.schema.shapes import Logical, LogicalKind, Scalar
from corrie.stream.compiler.program import Lookup
from corrie.stream.ingest.arrow_events import loadable_column
from corrie.stream.ingest.evaluating import Evaluator
from corrie.stream.kernels.batches import ArrowBatch, Events, Joined, Rows
from corrie.stream.model.lookup_tables import key_cast
from corrie.stream.model.plan import Plan

_FROM_TEXT: dict[LogicalKind, Callable[[str], object]] = {
    LogicalKind.UUID: UUID,
    LogicalKind.DECIMAL: Decimal,
    LogicalKind.WIDE_INTEGER: int,
    LogicalKind.DATETIME: datetime.fromisoformat,
    LogicalKind.DATE: lambda text: date.fromisoformat(text[:10]),
}


class Joiner:
    """Any thread may use it."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._idle: dict[tuple[Lookup, tuple[str, ...]], list[Evaluator]] = {}

    def join(self, events: Events) -> Events:
        plan, tables = self._plan, self._plan.lookup_tables.now()
        width, missed = len(plan.paths), 0
        for lookup, fields in plan.program.lookups.items():
            table, count = tables[lookup.table], events.count
            keys, null_keys = self._keys(lookup, table, events)
            found = find_all(table.key_index(), table.key_codec(), keys)
            valid = pa.py_buffer(presence(found))
            is_found = pa.Array.from_buffers(pa.bool_(), count, [valid, valid])
            names = list(dict.fromkeys(str(path[0]) for path in fields if path))
            records = to_arrow(table.data, table.reader.shape, found, names).to_batches()
            columns = [
                loadable_column(records[0], path, plan.is_decimal(node))
                if path
                else ("bool", is_found)
                for path, node in fields.items()
            ]
            events = joined = Joined(events, width, ArrowBatch(count, columns))
            width += len(columns)
            joined.missed = missed = missed + max(is_found.null_count - null_keys, 0)
        return events

    def _keys(self, lookup: Lookup, table: Table[Any], events: Events) -> tuple[Any, int]:
        """The keys in a form that a table's index takes, and how many of them are null."""
        parts = table.key_parts
        casts = tuple(map(key_cast, parts))
        idle = self._idle.setdefault((lookup, casts), [])
        try:
            evaluator = idle.pop()
        except IndexError:
            evaluator = self._evaluator(lookup, casts)
        rows = evaluator.values(events)
        if casts in (("whole",), ("str",)) and isinstance(parts[0].shape, Scalar):
            keys = _as_array(rows, is_text=casts == ("str",))
        else:
            keys = _as_objects(rows, parts)
        null_keys = rows.count_with_nulls()
        idle.append(evaluator)
        return keys, null_keys

    def _evaluator(self, lookup: Lookup, casts: Sequence[str]) -> Evaluator:
        program, copies = self._plan.program.subset(lookup.key)
        key = [program.apply(cast, copies[it]) for cast, it in zip(casts, lookup.key, strict=True)]
        return Evaluator(program, [copies.get(node) for _, node in self._plan.inputs], key)


def _as_array(rows: Rows, is_text: bool) -> Any:
    buffers = list(map(pa.py_buffer, rows.arrow_buffers(0, is_text)))
    return pa.Array.from_buffers(pa.large_string() if is_text else pa.int64(), rows.count, buffers)


def _as_objects(rows: Rows, parts: Sequence[KeyPart]) -> list[Any]:
    columns = []
    for position, part in enumerate(parts):
        values = rows.column(position)[0]
        if isinstance(part.shape, Logical) and (parse := _FROM_TEXT.get(part.shape.kind)):
            parsed = {text: _parsed(parse, text) for text in set(values)}
            values = [parsed[text] for text in values]
        columns.append(values)
    return list(zip(*columns, strict=True)) if len(columns) > 1 else columns[0]


def _parsed(parse: Callable[[str], object], text: str | None) -> object:
    """Text that cannot be parsed stays text, and so matches no record."""
    with suppress(ValueError, ArithmeticError):
        return text and parse(text)
    return text
