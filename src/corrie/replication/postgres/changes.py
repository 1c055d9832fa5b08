"""All that the log has brought for one version, sorted by table."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator, Mapping
from operator import itemgetter
from typing import Any, TypeAlias

from corrie.engine.state import State
from corrie.errors import DataError
from corrie.replication.postgres.changed_rows import ChangedRows, Row
from corrie.replication.postgres.log import Log
from corrie.replication.postgres.plans import Plan
from corrie.replication.source import Step

_log = logging.getLogger("corrie.replication")

_CHUNK_ROWS = 50_000
_CHUNK_BYTES = 32 << 20
"""A larger transaction is handed on in chunks, though it is still published as one version."""
_MAX_UNKNOWN_ROWS = 10_000
"""With more, the table is copied."""

_Route: TypeAlias = tuple[ChangedRows, Callable[[Row], Row]]
"""Where a relation's rows go, and what picks the plan's columns from them."""


class Changes:
    def __init__(self, connection: Any, plans: Mapping[str, Plan], state: State | None) -> None:
        self.tables = {name: ChangedRows(plan, state) for name, plan in plans.items()}
        """By type. One that the log cannot bring up to date is removed, and so gets copied."""
        self._connection = connection
        self._routes: dict[int, list[_Route]] = {}

    def read(self, log: Log, until_lsn: int | None) -> Iterator[Step]:
        count, limit_bytes = 0, log.read_bytes + _CHUNK_BYTES
        for message in log.changes(until_lsn):
            if message[0] == "U":
                _, relation_id, changes = message
                if (routes := self._routes.get(relation_id)) is None:
                    routes = self._routes[relation_id] = self._route(relation_id, log)
                for table, pick in routes:
                    table.change(changes, pick)
                count += len(changes)
            elif message[0] == "R":
                self._routes.pop(message[1], None)
            elif message[0] == "T":
                for table in self._fed_by(*message[1]):
                    self._give_up(table, "it was truncated")
            if count >= _CHUNK_ROWS or log.read_bytes >= limit_bytes:
                yield from self._steps()
                count, limit_bytes = 0, log.read_bytes + _CHUNK_BYTES
        yield from self._steps()

    def _steps(self) -> Iterator[Step]:
        self._connection.while_waiting()
        for table in list(self.tables.values()):
            try:
                steps = list(table.steps(self._connection))
            except DataError as error:  # The row may have been mended since.
                self._give_up(table, str(error))
                continue
            if len(table.unknown) > _MAX_UNKNOWN_ROWS:
                self._give_up(table, "the log lacks values of many rows")
            else:
                yield from steps

    def _route(self, relation_id: int, log: Log) -> list[_Route]:
        """Columns are matched by name, as a partition may have them in another order."""
        places = {column: place for place, column in enumerate(log.columns[relation_id])}
        routes = []
        for table in self._fed_by(relation_id):
            wanted = [(it.name, it.type_id, it.type_modifier) for it in table.plan.streamed]
            if all(it in places for it in wanted):
                routes.append((table, _picker([places[it] for it in wanted], len(places))))
            else:
                self._give_up(table, "its columns changed")
        return routes

    def _fed_by(self, *relation_ids: int) -> list[ChangedRows]:
        return [it for it in self.tables.values() if not it.plan.leaf_ids.isdisjoint(relation_ids)]

    def _give_up(self, table: ChangedRows, reason: str) -> None:
        _log.info("%s must be copied again: %s", table.plan.table.name, reason)
        del self.tables[table.plan.table.type]
        self._routes.clear()


def _picker(places: list[int], count: int) -> Callable[[Row], Row]:
    if places == list(range(count)):
        return tuple
    return itemgetter(*places) if len(places) > 1 else itemgetter(slice(places[0], places[0] + 1))
