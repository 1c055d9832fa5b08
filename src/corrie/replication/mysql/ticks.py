"""The table of positions, as the replicator keeps it. `positions.mysql` says what it is for."""

from __future__ import annotations

import pymysql
from pymysql.constants import ER

from corrie.replication.mysql.catalog import Catalog, Column, Description
from corrie.replication.mysql.decoding import Decoder, Rows
from corrie.replication.mysql.wire import Connection
from corrie.replication.positions.mysql import DEFINITION, NEXT_TICK, PLACE_BITS, TABLE, writing
from corrie.store.backends.mysql_client import code_of
from corrie.store.format.position import Position

CREATE = f"CREATE TABLE IF NOT EXISTS {TABLE} {DEFINITION}"

_SLOT = Column(0, "slot", "int", "int", None, None, None, "", False)
_TICK = Column(1, "tick", "bigint", "bigint", None, None, None, "", False)


class Ticks:
    def __init__(self, connection: Connection, catalog: Catalog) -> None:
        self.name = catalog.name(TABLE)
        self._connection, self._catalog = connection, catalog
        description = Description(self.name, "", None, (_SLOT, _TICK), (), (), ())
        self._decoder = Decoder(connection, description, (), [_TICK])

    def write(self) -> int:
        """When it returns, all that the binlog had before is visible."""
        while True:
            try:
                tick = int(self._connection.value(f"SELECT {NEXT_TICK}"))
                self._connection.query(writing(tick))
                return tick
            except pymysql.Error as error:
                if code_of(error) != ER.NO_SUCH_TABLE:
                    raise
                self._connection.query(CREATE)

    def are_older_than(self, tick: int) -> bool:
        """Whether the table has lost that tick, as by a restore that left the binlog alone."""
        if self._catalog.describe(self.name) is None:
            return False
        return bool(self._connection.value(f"SELECT MAX(tick) < {tick} FROM {TABLE}"))

    def greatest_in(self, rows: Rows) -> int:
        changes = self._decoder.changes(rows)
        return max((int(new[_TICK.place]) for _, new in changes if new), default=0)


def tick_of(position: Position) -> int:
    return position.offset >> PLACE_BITS


def place_of(position: Position) -> int:
    return position.offset % (1 << PLACE_BITS)
