"""Taking a position on the application's own connection."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from corrie.errors import UsageError
from corrie.replication.positions import mysql, postgres
from corrie.replication.positions.exchange import Exchange, InTransaction, run, run_async

_MYSQL_DRIVERS = {"pymysql", "MySQLdb", "aiomysql", "asyncmy"}
_IDLE = 0


def position(connection: Any) -> str:
    """A position after all that is committed, for `Consumer.wait_for_position`.

    It takes a driver's connection to the replicated database, and costs one small transaction.
    """

    def execute(statement: str) -> Any:
        with connection.cursor() as cursor:
            cursor.execute(statement)
            return cursor.description and _only_value(cursor.fetchall())

    exchange = _exchange_for(connection, is_async=False)
    try:
        taken = run(exchange, execute)
    except InTransaction:
        raise
    except BaseException:
        with suppress(Exception):
            connection.rollback()
        raise
    connection.commit()
    return taken


async def position_async(connection: Any) -> str:
    """`position`, for a connection of an async driver."""

    async def execute(statement: str) -> Any:
        async with connection.cursor() as cursor:
            await cursor.execute(statement)
            return cursor.description and _only_value(await cursor.fetchall())

    exchange = _exchange_for(connection, is_async=True)
    try:
        taken = await run_async(exchange, execute)
    except InTransaction:
        raise
    except BaseException:
        with suppress(Exception):
            await connection.rollback()
        raise
    await connection.commit()
    return taken


def _exchange_for(connection: Any, *, is_async: bool) -> Exchange:
    packages = {it.__module__.partition(".")[0] for it in type(connection).__mro__}
    is_mysql = not packages.isdisjoint(_MYSQL_DRIVERS) and hasattr(connection, "commit")
    status = getattr(getattr(connection, "info", None), "transaction_status", None)
    if (status is None and not is_mysql) or hasattr(connection, "__aenter__") != is_async:
        raise UsageError(
            "position takes a connection of psycopg, PyMySQL or mysqlclient, and position_async "
            "an AsyncConnection, or one of aiomysql or asyncmy; "
            f"this is a {type(connection).__name__}"
        )
    if is_mysql:
        return mysql.exchange()
    if status != _IDLE and not connection.closed:
        raise InTransaction
    return postgres.exchange()


def _only_value(rows: Any) -> Any:
    """The connection may have any row factory."""
    (row,) = rows
    (value,) = row.values() if isinstance(row, Mapping) else [row] if isinstance(row, str) else row
    return value
