"""A rollup database in MySQL or MariaDB, with what the stream tests ask of a `Place`."""

from contextlib import contextmanager
from datetime import datetime

from corrie.store.backends.address import Address
from corrie.store.backends.mysql_client import connect
from tests.services.servers import new_name
from tests.stream.places import Place

UNSYNCED = {
    "innodb_doublewrite": 0,
    "innodb_file_per_table": 0,
    "innodb_flush_log_at_trx_commit": 0,
    "innodb_flush_method": "nosync",
    "performance_schema": 0,
    "skip_log_bin": 1,
}
HOSTILE = {
    "character_set_server": "latin1",
    "collation_server": "latin1_swedish_ci",
    "completion_type": "CHAIN",
    "default_storage_engine": "MyISAM",
    "default_time_zone": "+05:45",
    "max_allowed_packet": "4M",
    "sql_mode": "NO_BACKSLASH_ESCAPES,PAD_CHAR_TO_FULL_LENGTH,ONLY_FULL_GROUP_BY,PIPES_AS_CONCAT",
}
"""Defaults that a server may have, on none of which corrie may lean."""


def run(server, statement, database="app"):
    with _client(server, database) as connection, connection.cursor() as cursor:
        cursor.execute("SET sql_mode = 'ANSI_QUOTES', completion_type = 'NO_CHAIN'")
        cursor.execute(statement)
        names = [column[0] for column in cursor.description or ()]
        return [dict(zip(names, map(_plain, row), strict=True)) for row in cursor]


class MysqlPlace(Place):
    def __init__(self, folder, server, options="ssl_mode=disabled"):
        super().__init__(folder)
        self.server, self.schema = server, f"rollups_{new_name()}"
        self.database = f"{server.database_url(self.schema)}?{options}"
        run(server, f"CREATE DATABASE {self.schema}")

    def another(self, name):
        return MysqlPlace(self.folder / name, self.server)

    def query(self, sql):
        rows = run(self.server, sql, self.schema)
        return [{name: it for name, it in row.items() if name != "_key"} for row in rows]

    @contextmanager
    def locked(self, pipeline):
        with _client(self.server) as connection, connection.cursor() as cursor:
            cursor.execute("SELECT GET_LOCK(%s, 60)", [pipeline._core._database.lock_name])
            assert cursor.fetchone() == (1,)
            yield

    @contextmanager
    def full(self, pipeline):
        self.query(
            "CREATE TRIGGER refusal BEFORE UPDATE ON corrie_database FOR EACH ROW "
            "SIGNAL SQLSTATE 'HY000' SET MESSAGE_TEXT = 'the table is full', MYSQL_ERRNO = 1114"
        )
        yield
        self.query("DROP TRIGGER refusal")

    @contextmanager
    def restored_afterwards(self):
        tables = [name for row in self.query("SHOW TABLES") for name in row.values()]
        for name in tables:
            self.query(f'CREATE TABLE "backup {name}" LIKE "{name}"')
            self.query(f'INSERT INTO "backup {name}" SELECT * FROM "{name}"')
        yield
        for name in tables:
            self.query(f'DELETE FROM "{name}"')
            self.query(f'INSERT INTO "{name}" SELECT * FROM "backup {name}"')


def _client(server, database="app"):
    """Without TLS, whose set-up would cost more than most tests."""
    return connect(Address(f"{server.database_url(database)}?ssl_mode=disabled&timeout=60"))


def _plain(value):
    """As SQLite holds it."""
    return f"{value.isoformat('T', 'microseconds')}Z" if isinstance(value, datetime) else value
