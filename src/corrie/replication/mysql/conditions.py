"""Having the server test a table's condition on rows from the log.

The rows go into a temporary table with the same columns, which the binlog does not see. So the
result is that of the moment of each change, with the server's own types and collations.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import pymysql

from corrie.replication.mysql.plans import Plan
from corrie.replication.mysql.values import literal_of
from corrie.replication.mysql.wire import Connection, Row, is_passing, quoted
from corrie.replication.planning import unreadable
from corrie.store.backends.mysql_client import code_of

_NUMBER = quoted("corrie row")
_STATEMENT_BYTES = 1 << 20


def make_scratch(connection: Connection, plan: Plan) -> None:
    """It raises the server's error unless the condition depends only on the row's own columns.

    A row is tested only when it changes, so the result must not depend on NOW() or a subquery. A
    CHECK constraint has the same rule, and the server can tell.
    """
    inputs = ", ".join([f"0 AS {_NUMBER}", *(quoted(it.name) for it in plan.inputs)])
    create = f"CREATE TEMPORARY TABLE {{}} ({_NUMBER} INT PRIMARY KEY{{}}) ENGINE = InnoDB SELECT "
    source = f"{inputs} FROM {plan.description.id} LIMIT 0"
    drop_scratch(connection, plan)
    connection.query(create.format(_scratch(plan), "") + source)
    alias = quoted(plan.description.id.table)
    check = f", CHECK ({plan.condition} IS TRUE)"
    connection.query(create.format(alias, check) + f"* FROM {_scratch(plan)}")
    connection.query(f"DROP TEMPORARY TABLE {alias}")


def drop_scratch(connection: Connection, plan: Plan) -> None:
    connection.query(f"DROP TEMPORARY TABLE IF EXISTS {_scratch(plan)}")


def meeting_condition(connection: Connection, plan: Plan, rows: Sequence[Row]) -> list[Row]:
    alias = quoted(plan.description.id.table)
    with naming_no_value(plan):
        connection.query(f"DELETE FROM {_scratch(plan)}")
        for values in _values(plan, rows):
            connection.query(f"INSERT INTO {_scratch(plan)} VALUES {values}")
        query = f"SELECT {_NUMBER} FROM {_scratch(plan)} AS {alias} WHERE {plan.condition}"
        return [rows[int(it)] for (it,) in connection.rows(query)]


@contextmanager
def naming_no_value(plan: Plan) -> Iterator[None]:
    try:
        yield
    except pymysql.Error as error:
        if is_passing(error):
            raise
        raise unreadable(plan.table, f"its error {code_of(error)}") from None


def _scratch(plan: Plan) -> str:
    return f"corrie_scratch_{plan.fingerprint}"


def _values(plan: Plan, rows: Sequence[Row]) -> Iterator[str]:
    """In parts that the server's max_allowed_packet allows."""
    inputs = [(it.place, literal_of(it)) for it in plan.inputs]
    part: list[str] = []
    size_bytes = 0
    for number, row in enumerate(rows):
        values = ["NULL" if row[at] is None else literal(row[at]) for at, literal in inputs]
        part.append(f"({', '.join([str(number), *values])})")
        size_bytes += len(part[-1])
        if size_bytes > _STATEMENT_BYTES or number == len(rows) - 1:
            yield ", ".join(part)
            part, size_bytes = [], 0
