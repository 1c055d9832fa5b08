"""What a server, a user or a table lacks for replication. Nothing here changes anything."""

from __future__ import annotations

from collections.abc import Iterator

import pymysql
from pymysql.constants import ER

from corrie.replication.mysql.catalog import Catalog, Description
from corrie.replication.mysql.events import open_events
from corrie.replication.mysql.places import NO_BINLOG, binlog_status, end_of_log
from corrie.replication.mysql.ticks import CREATE
from corrie.replication.mysql.wire import Connection, Server, is_passing, quoted
from corrie.replication.planning import not_a_table
from corrie.replication.positions.mysql import NEXT_TICK, TABLE, writing
from corrie.replication.source import Problem
from corrie.store.backends.mysql_client import code_of

_OLDEST_MYSQL, _OLDEST_MARIADB = (8, 0), (10, 5)
_NEEDED = {
    "binlog_format": "ROW",
    "binlog_row_image": "FULL",
    "binlog_order_commits": "ON",
}
_DURABLE = ("sync_binlog", "innodb_flush_log_at_trx_commit")
_VARIABLES = "SHOW GLOBAL VARIABLES WHERE Variable_name IN %s"
_DENIED = (ER.SPECIFIC_ACCESS_DENIED_ERROR, ER.ACCESS_DENIED_ERROR)


def account(catalog: Catalog) -> str:
    user, _, host = catalog.user.rpartition("@")
    return f"{quoted(user)}@{quoted(host)}"


def server_problems(server: Server, connection: Connection, catalog: Catalog) -> Iterator[Problem]:
    if connection.version < (_OLDEST_MARIADB if connection.is_mariadb else _OLDEST_MYSQL):
        message = f"the server is {connection.client.server_version}, but replication needs"
        yield Problem(f"{message} MySQL 8.0 or MariaDB 10.5", "upgrade the server")
        return
    settings = dict(connection.query(_VARIABLES, ("log_bin", "read_only", *_NEEDED, *_DURABLE)))
    if settings["log_bin"] == "OFF":
        yield NO_BINLOG
        return
    if settings["read_only"] != "OFF":
        yield Problem("the server is read-only, as a replica is", "give the primary's URL")
    else:
        yield from _position_problems(connection, catalog)
    for name, needed in _NEEDED.items():
        if (found := settings.get(name, needed)) != needed:
            yield Problem(f"{name} is {found}, not {needed}", _setting(connection, name, needed))
    yield from _binlog_problems(server, connection, catalog)
    for name in (it for it in _DURABLE if settings[it] != "1"):
        yield Problem(
            f"{name} is not 1, so the binlog and the tables may differ after the server crashes",
            _setting(connection, name, "1"),
            is_fatal=False,
        )


def table_problems(table: Description) -> Iterator[Problem]:
    name = str(table.id)
    if table.kind == "SYSTEM VERSIONED":
        message = f"{name} is system-versioned, so the binlog has its history among its rows"
        yield Problem(message, f"ALTER TABLE {name} DROP SYSTEM VERSIONING;")
    elif table.kind != "BASE TABLE":
        yield not_a_table(name)
    elif table.engine != "InnoDB":
        message = f"{name} is a {table.engine} table, which cannot be copied at one moment"
        yield Problem(message, f"ALTER TABLE {name} ENGINE = InnoDB;")
    elif years := [quoted(it.name) for it in table.columns if it.sql_type == "year(2)"]:
        message = f"{name} has a YEAR(2), which a query and the binlog give differently"
        yield Problem(message, f"ALTER TABLE {name} MODIFY {years[0]} YEAR;")
    elif any(it.sql_type.endswith("/* mariadb-5.3 */") for it in table.columns):
        message = f"{name} has times in an old format, which the binlog does not describe"
        yield Problem(
            message, f"SET GLOBAL mysql56_temporal_format = ON; ALTER TABLE {name} FORCE;"
        )


def _setting(connection: Connection, name: str, value: str) -> str:
    if connection.is_mariadb:
        return f"SET GLOBAL {name} = {value}; -- and put it in the server's configuration"
    return f"SET PERSIST {name} = {value};"


def _position_problems(connection: Connection, catalog: Catalog) -> Iterator[Problem]:
    """To prepare a statement takes its rights, and does not run it."""
    codes = [_refusal(connection, it) for it in (f"SELECT {NEXT_TICK}", writing(0))]
    if ER.NO_SUCH_TABLE in codes:
        codes.append(_refusal(connection, CREATE))
    if ER.TABLEACCESS_DENIED_ERROR in codes:
        table = quoted(catalog.database, TABLE)
        remedy = f"GRANT CREATE, DROP, SELECT, INSERT, UPDATE ON {table} TO {account(catalog)};"
        yield Problem(f"the user may not keep positions in the table {table}", remedy)


def _refusal(connection: Connection, statement: str) -> int:
    try:
        connection.query("PREPARE corrie_check FROM %s", statement)
    except pymysql.Error as error:
        if is_passing(error):
            raise
        return code_of(error)
    return 0


def _binlog_problems(server: Server, connection: Connection, catalog: Catalog) -> Iterator[Problem]:
    try:
        _, _, only, ignored, *_ = binlog_status(connection)[0]
        with open_events(server, end := end_of_log(connection), end.place, ()) as events:
            events.next(0)
    except pymysql.Error as error:
        if code_of(error) not in _DENIED:
            raise
        remedy = f"GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO {account(catalog)};"
        yield Problem("the user may not read the binlog", remedy)
        return
    for database in sorted(catalog.databases):
        if database in ignored.split(",") or (only and database not in only.split(",")):
            yield Problem(
                f"the binlog leaves out the database {database}",
                "change binlog_do_db or binlog_ignore_db in its configuration, and restart it",
            )
