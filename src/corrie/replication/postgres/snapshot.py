"""Reading tables as they were at an exact place in the log.

Only a new slot gives such a snapshot. It is a temporary one, so whatever fails leaves nothing.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
from psycopg import errors
from pyarrow import csv

from corrie.replication.copying import Copy
from corrie.replication.postgres.catalog import is_as_described, type_versions
from corrie.replication.postgres.changed_rows import Key
from corrie.replication.postgres.connections import Server, literal, lsn_of, quoted
from corrie.replication.postgres.evaluating import naming_no_value
from corrie.replication.postgres.plans import Plan
from corrie.replication.postgres.wire import copied
from corrie.replication.source import Outdated
from corrie.runtime import env
from corrie.sources.sql.postgres_values import TEXT

_CHUNK_BYTES = 2 << 20
_ESTIMATE = "SELECT sum(greatest(reltuples, 0))::bigint FROM pg_class WHERE oid = ANY(%s::oid[])"


@contextmanager
def take_snapshot(
    server: Server, slot_name: str, while_waiting: Callable[[], None]
) -> Iterator[Snapshot]:
    """It waits for the transactions that have written something and are still open."""
    with (
        server.connect(is_patient=True, replication="database") as holder,
        server.connect(is_patient=True) as reader,
    ):
        holder.while_waiting = reader.while_waiting = while_waiting
        create = f"CREATE_REPLICATION_SLOT {quoted(slot_name)} TEMPORARY LOGICAL pgoutput"
        _, lsn, name, _ = holder.execute(f"{create} EXPORT_SNAPSHOT").fetchone()
        reader.execute(
            "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; "
            f"SET TRANSACTION SNAPSHOT {literal(name)}; SAVEPOINT unlocked"
        )
        yield Snapshot(server, reader, slot_name, lsn_of(lsn))
        # The server would do it a moment after the close, which may be too late for the next copy.
        holder.execute(f"DROP_REPLICATION_SLOT {quoted(slot_name)}")


class Snapshot:
    def __init__(self, server: Server, connection: Any, slot_name: str, lsn: int) -> None:
        self._server = server
        self.connection, self.slot_name, self.lsn = connection, slot_name, lsn
        self.time = env.time()

    def copy(self, plan: Plan) -> Copy:
        estimate = int(self.connection.execute(_ESTIMATE, [list(plan.leaf_ids)]).fetchone()[0] or 0)
        key = plan.description.key
        return Copy(plan.table, plan.schema, key, estimate, self._batches(plan, None))

    def rows_with(self, plan: Plan, keys: Collection[Key]) -> Iterator[pa.RecordBatch]:
        return self._batches(plan, keys)

    def _batches(self, plan: Plan, keys: Collection[Key] | None) -> Iterator[pa.RecordBatch]:
        self._lock(plan)
        statement = f"COPY ({plan.select(keys)}) TO STDOUT (FORMAT csv, FORCE_QUOTE *)"
        with naming_no_value(plan):
            for chunk in copied(self.connection, statement, _CHUNK_BYTES):
                yield plan.batch(_columns_of(chunk, len(plan.stored)))
        # This lets go of the lock, so that a migration waits for one table's copy at most.
        self.connection.execute("ROLLBACK TO unlocked")
        self._require_same_types(plan)

    def _require_same_types(self, plan: Plan) -> None:
        """A value is printed by its type's present definition, which no lock holds still."""
        if versions := type_versions(self.connection, plan.description):
            with self._server.connect() as present:
                if not versions <= type_versions(present, plan.description):
                    raise Outdated(f"a type in {plan.table.name} was altered during its copy")

    def _lock(self, plan: Plan) -> None:
        try:
            while not self._try_lock(plan.description.own_rows):
                self.connection.while_waiting()
            if is_as_described(self.connection, plan.description):
                return
        except (errors.UndefinedTable, errors.InvalidSchemaName):
            pass
        raise Outdated(f"{plan.table.name} was altered or truncated as its copy began")

    def _try_lock(self, source: str) -> bool:
        """To hold one partition for long and wait for another could deadlock a migration."""
        try:
            self.connection.execute(
                f"SET LOCAL lock_timeout = '100ms'; LOCK TABLE {source} IN ACCESS SHARE MODE; "
                "SET LOCAL lock_timeout = 0"
            )
        except errors.LockNotAvailable:
            self.connection.execute("ROLLBACK TO unlocked")
            return False
        return True


def _columns_of(rows: bytearray, count: int) -> list[pa.Array]:
    """Every value is quoted, so only a NULL is empty."""
    names = list(map(str, range(count)))
    table = csv.read_csv(
        pa.BufferReader(pa.py_buffer(rows)),
        csv.ReadOptions(column_names=names, block_size=len(rows) + 1, use_threads=False),
        csv.ParseOptions(newlines_in_values=True),
        csv.ConvertOptions(
            column_types=dict.fromkeys(names, TEXT),
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
            check_utf8=False,
        ),
    )
    return [it.chunk(0) if it.num_chunks == 1 else it.combine_chunks() for it in table.columns]
