"""A keeper looks after the tables of one part, from one transaction to the next."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from corrie.stream.compiler.parts import RecordsPart, RollupPart
from corrie.stream.core import totals
from corrie.stream.core.storing import bucket_text
from corrie.stream.databases.protocols import Layout, Transaction
from corrie.stream.durations import BEGINNING, SECOND, micros_of
from corrie.stream.reporting import Tally, Warnings
from corrie.stream.saving.catalog import Description, column_type
from corrie.stream.saving.tables import Change, RollupTable
from corrie.stream.saving.totals import Totals

_SECONDS_READ_AS_MILLIS = range(10**12, 4 * 10**12)
"""The microseconds, in early 1970, at which the years 2001 to 2096 then land."""


class RollupKeeper:
    def __init__(self, part: RollupPart) -> None:
        self.part = part
        self._widths = {
            width: RollupTable(part, width.label, width.micros, width.zone) for width in part.widths
        }
        self._trailing = {
            label: RollupTable(part, f"last_{label}", micros_of(label)) for label in part.trailing
        }
        self.tables = [*self._widths.values(), *self._trailing.values()]
        self._warnings = Warnings()

    def open(self, stored: Mapping[str, str]) -> None:
        """Forgets all that it knew, and goes on from these descriptions."""
        for table in self.tables:
            table.open(stored.get(table.name))
        self._totals = {}
        for width, table in self._widths.items():
            spans = [micros_of(it) for it, source in self.part.trailing.items() if source == width]
            self._totals[width] = Totals(table, width, max(spans, default=0))

    def save(self, transaction: Transaction, partials: Any, now: int, tally: Tally) -> list[Change]:
        if partials.newest_micros in _SECONDS_READ_AS_MILLIS:
            self._warnings.warn(
                "time_unit",
                f"{self.part.name} has events of {bucket_text(partials.newest_micros)[:10]}; "
                'if their times are in seconds, set time_unit = "s"',
            )
        changes = [it.save(transaction, partials, now, tally) for it in self._totals.values()]
        for label, table in self._trailing.items():
            source = self._totals[self.part.trailing[label]]
            groups = source.trailing(transaction, micros_of(label), now)
            transaction.delete(table.layout)
            changes.append(table.write(transaction, groups, totals.everything(groups)))
        return changes


class RecordsKeeper:
    def __init__(self, part: RecordsPart) -> None:
        self.part, self.name, self.tables = part, part.name, [self]

    def open(self, stored: Mapping[str, str]) -> None:
        text, identity = stored.get(self.name), {"kind": "records"}
        self.description = Description.parse(text) if text else Description(identity)
        self.description.adopt(self.name, identity, {})

    @property
    def layout(self) -> Layout:
        columns = {
            name: column_type(
                node.kinds if node.kinds.bit_count() == 1 else self.description.kinds.get(name, 0)
            )
            for name, node in self.part.columns.items()
        }
        return Layout(self.name, columns, (), self.part.time_column)

    def save(self, transaction: Transaction, rows: Any, now: int, tally: Tally) -> list[Change]:
        description, before, columns = self.description, self.layout, {}
        for position, name in enumerate(self.part.columns):
            columns[name], kinds = rows.column(position)
            description.observe(name, kinds)
        if self.layout != before:
            transaction.lay_out(self.layout)
        transaction.put(self.layout, columns)
        tally.rows_saved += rows.count
        if self.part.time is not None:
            description.newest_micros = max(description.newest_micros, rows.greatest(0))
            horizon = self.part.width.horizon(min(description.newest_micros, now))
            if horizon != BEGINNING:
                # Without its zone, the text sorts before every time in that second.
                transaction.delete(self.layout, before=bucket_text(horizon - horizon % SECOND)[:-1])
        return []
