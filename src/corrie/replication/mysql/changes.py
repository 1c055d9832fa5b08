"""What the log has brought since the last version, sorted by table."""

from __future__ import annotations

import logging
from collections.abc import Container, Iterator, Mapping

from corrie.engine.state import State
from corrie.errors import DataError
from corrie.replication.mysql.cascades import Cascader
from corrie.replication.mysql.catalog import Name
from corrie.replication.mysql.changed_rows import ChangedRows
from corrie.replication.mysql.decoding import Decoder, Rows
from corrie.replication.mysql.log import Log, Message
from corrie.replication.mysql.planner import Planner
from corrie.replication.mysql.plans import Plan
from corrie.replication.mysql.statements import Effect
from corrie.replication.mysql.ticks import Ticks
from corrie.replication.mysql.wire import Connection
from corrie.replication.source import Outdated, Step

_log = logging.getLogger("corrie.replication")

_CHUNK_ROWS = 50_000
_CHUNK_BYTES = 32 << 20
"""A larger transaction is handed on in chunks, though it is still published as one version."""
_CASCADE_CHUNKS = 10
"""A cascade cannot be followed into rows that were handed on, so it gets larger chunks."""


class Changes:
    def __init__(self, connection: Connection, planner: Planner, ticks: Ticks, tick: int) -> None:
        self.tables: dict[str, ChangedRows] = {}
        """By type. One that the log cannot bring up to date is removed, and so gets copied."""
        self.tick = tick
        """The greatest that has been read."""
        self.owes_tick = False
        """Some could not be read, so the replicator must write a later one."""
        self.effects: list[Effect] = []
        """Those that have been read since somebody cleared the list."""
        self._connection, self._planner, self._ticks = connection, planner, ticks
        self._cascader = Cascader(self.tables, self._give_up)
        self._decoders: dict[Name, Decoder] = {}

    def follow(self, plans: Mapping[str, Plan]) -> None:
        """From now on, these types and no others."""
        for name, table in list(self.tables.items()):
            if name not in plans or plans[name].fingerprint != table.plan.fingerprint:
                del self.tables[name]
        self.tables |= {it: ChangedRows(plans[it]) for it in plans if it not in self.tables}
        self._reroute()

    def forget(self, type_names: list[str]) -> None:
        for name in type_names:
            self.tables.pop(name, None)
        self._reroute()

    def begin(self, state: State | None) -> None:
        for name, table in self.tables.items():
            table.published = state[name] if state is not None and name in state else None

    def read(self, log: Log, until: int | None) -> Iterator[Step]:
        """It gives steps only if the changes are too many to hold."""
        chunks = _CASCADE_CHUNKS if self._cascader.links else 1
        count, start_bytes = 0, log.read_bytes
        for message in log.changes(until):
            count += self.take(message)
            size_bytes = log.read_bytes - start_bytes
            if count >= chunks * _CHUNK_ROWS or size_bytes >= chunks * _CHUNK_BYTES:
                yield from self.steps()
                count, start_bytes = 0, log.read_bytes

    def take(self, message: Message) -> int:
        """Gives the number of rows."""
        if isinstance(message, Effect):
            self._take_effect(message)
            return 0
        if message.table == self._ticks.name:
            try:
                self.tick = max(self.tick, self._ticks.greatest_in(message))
            except DataError:
                self.owes_tick = True
        return self._take_rows(message)

    def steps(self, *, but: Container[str] = ()) -> Iterator[Step]:
        self._connection.require_running()
        for table in [it for name, it in self.tables.items() if name not in but]:
            try:
                steps = list(table.steps(self._connection))
            except (DataError, Outdated) as error:  # The row may have been mended since.
                self._give_up(table, str(error))
            else:
                yield from steps

    def _take_effect(self, effect: Effect) -> None:
        self.effects.append(effect)
        self._planner.follow_columns(effect)
        self.owes_tick |= effect.touches(self._ticks.name)
        if effect.is_unbounded and self.tables:
            _log.warning(
                "the binlog lacks the rows of a change, so every table is copied again; "
                "if that recurs, see that every session has binlog_format = ROW"
            )
        for table in () if effect.spares_existing else list(self.tables.values()):
            if any(map(effect.touches, table.plan.ancestors)):
                self._give_up(table, "a statement changed it, or a table that cascades to it")

    def _take_rows(self, rows: Rows) -> int:
        if (decoder := self._decoders.get(rows.table)) is None:
            return 0
        try:
            changes = decoder.changes(rows)
        except DataError as error:
            for table in list(self.tables.values()):
                if rows.table in table.plan.ancestors:
                    self._give_up(table, str(error))
            return 0
        (self._cascader.apply if rows.cascades else self._cascader.apply_alone)(rows.table, changes)
        return len(changes)

    def _give_up(self, table: ChangedRows, reason: str) -> None:
        if self.tables.pop(table.plan.table.type, None):
            _log.info("%s must be copied again: %s", table.plan.table.name, reason)

    def _reroute(self) -> None:
        self._cascader = Cascader(self.tables, self._give_up)
        plans = [it.plan for it in self.tables.values()]
        self._decoders = {}
        for name, table in {n: it for plan in plans for n, it in plan.ancestors.items()}.items():
            own = [it for it in plans if it.description.id == name]
            referred = {c for it in self._cascader.links.get(name, ()) for c in it.parent_columns}
            in_old = referred.union(*(it.key for it in own))
            in_new = referred.union(*({*it.stored, *it.inputs} for it in own))
            if table is not None:
                self._decoders[name] = Decoder(self._connection, table, in_old, in_new)
