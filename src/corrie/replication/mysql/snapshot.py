"""Reading tables as they were at one moment, with no lock that makes a writer wait.

MariaDB tells a snapshot's place in the binlog. MySQL does so only under a global lock, so there a
snapshot is known to lie between two places. That is enough: the log has whole rows, so applying it
from the first place to the second gives the same result whichever of them the copy already had.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import pymysql
from pymysql.constants import ER

from corrie.replication.mysql.catalog import Name
from corrie.replication.mysql.conditions import naming_no_value
from corrie.replication.mysql.places import end_of_log, place_at
from corrie.replication.mysql.plans import Plan
from corrie.replication.mysql.ticks import Ticks
from corrie.replication.mysql.wire import Connection, Row
from corrie.replication.source import Outdated
from corrie.runtime import env
from corrie.store.backends.mysql_client import code_of

_ALTERED = (ER.TABLE_DEF_CHANGED, ER.NO_SUCH_TABLE, ER.BAD_DB_ERROR, ER.BAD_FIELD_ERROR)


class Snapshot:
    def __init__(self, reader: Connection, ticks: Ticks) -> None:
        self._reader = reader
        self.time = env.time()
        reader.query("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        self.start = end_of_log(reader).place
        """It has every transaction before this."""
        ticks.write()
        reader.query("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY")
        self.end = end_of_log(reader).place
        """It has none after this."""
        if reader.is_mariadb:
            self._narrow()
        reader.query("SAVEPOINT unlocked")
        self.locked_at: dict[Name, int] = {}
        """For each table that was read, a place after all the DDL that it had by then."""

    def rows(self, plan: Plan) -> Iterator[list[Row]]:
        """Of its stored columns."""
        reader = self._reader
        with naming_no_value(plan), _unless_altered(plan):
            reader.query(f"SELECT 1 FROM {plan.description.id} LIMIT 0")
            self.locked_at[plan.description.id] = end_of_log(reader).place
            yield from reader.batches(plan.select())
        # This lets go of the lock, so that a migration waits for one table's copy at most.
        reader.query("ROLLBACK TO unlocked")

    def _narrow(self) -> None:
        """The place is exact for all but XA COMMIT, which is logged before it shows."""
        names = ("Binlog_snapshot_file", "Binlog_snapshot_position")
        status = dict(self._reader.query("SHOW STATUS WHERE Variable_name IN %s", names))
        self.end = place_at(status[names[0]], int(status[names[1]]))
        if self._reader.query("SHOW GLOBAL STATUS LIKE 'Com_xa_prepare'")[0][1] == "0":
            self.start = self.end


@contextmanager
def _unless_altered(plan: Plan) -> Iterator[None]:
    try:
        yield
    except pymysql.Error as error:
        if code_of(error) not in _ALTERED:
            raise
        raise Outdated(f"{plan.table.name} was altered or truncated as its copy began") from None
