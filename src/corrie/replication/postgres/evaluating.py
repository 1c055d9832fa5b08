"""Having the server work out a table's condition and generated columns, for rows from the log.

It is sent the rows' values and does not read the table, so the result is that of the moment of each
change, with PostgreSQL's own meaning of every operator.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import psycopg

from corrie.errors import DataError
from corrie.replication.planning import unreadable
from corrie.replication.postgres.catalog import Column
from corrie.replication.postgres.connections import quoted, server_message
from corrie.replication.postgres.plans import Plan
from corrie.replication.postgres.wire import text_rows

Key = TypeVar("Key")

_NUMBER = quoted("corrie row")


def evaluate(
    connection: Any, plan: Plan, rows: dict[Key, tuple[Any, ...]]
) -> dict[Key, tuple[Any, ...]]:
    """The rows that meet the condition, each followed by its values of `Plan.computed`."""
    keys, places = list(rows), [plan.streamed.index(it) for it in plan.inputs]
    inputs = json.dumps([[row[it] for it in places] for row in rows.values()], ensure_ascii=False)
    try:
        with naming_no_value(plan):
            found = text_rows(connection, _query(plan), inputs)
    except (psycopg.IntegrityError, psycopg.ProgrammingError) as error:
        raise DataError(f"{plan.table.name}: {server_message(error)}") from None
    kept = ((keys[int(number) - 1], computed) for number, *computed in found)
    return {key: (*rows[key], *computed) for key, computed in kept}


@contextmanager
def naming_no_value(plan: Plan) -> Iterator[None]:
    """The server's message would quote the value, which may be from an excluded column."""
    try:
        yield
    except psycopg.DataError as error:
        raise unreadable(plan.table, type(error).__name__) from None


def _query(plan: Plan) -> str:
    alias = quoted(plan.description.name)
    inputs = [_as_column(f"input ->> {place}", it) for place, it in enumerate(plan.inputs)]
    computed = [_as_column(str(it.expression), it) for it in plan.computed]
    return f"""
        SELECT {", ".join([_NUMBER, *(quoted(it.name) for it in plan.computed)])} FROM (
            SELECT {", ".join(["*", *computed])} FROM (
                SELECT {", ".join([_NUMBER, *inputs])}
                FROM jsonb_array_elements($1::jsonb) WITH ORDINALITY AS rows(input, {_NUMBER})
            ) AS {alias}
        ) AS {alias} WHERE {plan.condition}"""


def _as_column(expression: str, column: Column) -> str:
    collation = f"COLLATE {column.collation}" if column.collation else ""
    return f"({expression})::{column.sql_type} {collation} AS {quoted(column.name)}"
