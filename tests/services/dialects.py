"""A database of a test's own, and all that the replicator's tests must do differently in each kind.

Each call connects anew, so a database outlasts a restart of its server. MySQL's sessions are set to
take standard SQL: names in double quotes, || for text, and several statements in one text.
"""

import json
import os
import re
import subprocess
import sys
import time
from contextlib import suppress
from datetime import UTC
from functools import cache, partial
from pathlib import Path

from tests.services.mysql_servers import MariaDB, MySQL
from tests.services.servers import LogicalPostgres, postgres_program

PATIENCE_SECONDS = 60

POSTGRES = partial(
    LogicalPostgres, fsync="off", autovacuum="off", log_statement="all", log_line_prefix="%d "
)
_QUICK = {"innodb_flush_method": "nosync", "sync_binlog": 0, "innodb_flush_log_at_trx_commit": 2}
_LOGGING = {"general_log": "ON", "general_log_file": "../statements"}
MYSQL = partial(MySQL, **_QUICK, **_LOGGING, performance_schema="OFF")
MYSQL_AS_BEFORE_9_6 = partial(MYSQL, loose_innodb_native_foreign_keys="ON")
"""It leaves cascades out of its binlog, as MariaDB does."""
MARIADB = partial(MariaDB, **_QUICK, **_LOGGING, log_bin="binlog", binlog_format="ROW")
EVERY_SERVER = {"postgres": POSTGRES, "mysql": MYSQL_AS_BEFORE_9_6, "mariadb": MARIADB}


def wait_until(condition, seconds=PATIENCE_SECONDS):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"{condition.__name__} did not come true"
        time.sleep(0.02)
    return found


def database_on(server, name):
    return (MySQLDatabase if isinstance(server, MySQL) else PostgresDatabase)(server, name)


class Database:
    def __init__(self, server, name):
        self.server, self.name = server, name
        self.url = server.database_url(name)

    def query(self, statement, parameters=None):
        with self.connect() as connection:
            return list(connection.execute(statement, parameters).fetchall())

    def value(self, statement, parameters=None):
        ((found,),) = self.query(statement, parameters)
        return found

    def position(self):
        from corrie.replication import position

        with self.connect() as connection:
            return position(connection)

    def url_with(self, driver):
        """For SQLAlchemy."""
        return self.url.replace(":", f"+{driver}:", 1)

    def quoted(self, name):
        """For a table's condition."""
        return self.quote + name.replace(self.quote, 2 * self.quote) + self.quote


class PostgresDatabase(Database):
    quote = '"'
    things_made = 2
    bytes_type, moment_type = "bytea", "timestamptz"
    rebuilding = "VACUUM FULL {}"
    retyping = "ALTER TABLE {} ALTER {} TYPE {}"
    dropping_key = "ALTER TABLE {0} DROP CONSTRAINT {0}_pkey"
    driver = async_driver = "psycopg"
    own_id = "SELECT pg_backend_pid()"
    refused_login = "password authentication failed"

    def create(self):
        with self.server.client() as connection:
            connection.execute(f"CREATE DATABASE {self.name}")

    def drop(self):
        self.lose_log()
        with self.server.client() as connection:
            connection.execute(f"DROP DATABASE {self.name} WITH (FORCE)")

    def connect(self):
        """In autocommit mode."""
        return self.server.client(self.name)

    def connect_as_application(self):
        """With transactions, and rows as dicts."""
        import psycopg

        return psycopg.connect(self.url, row_factory=psycopg.rows.dict_row)

    async def connect_async(self):
        import psycopg

        return await psycopg.AsyncConnection.connect(self.url)

    def execute(self, statements, parameters=None):
        """Several statements in one text are one transaction."""
        with self.connect() as connection:
            connection.execute(statements, parameters)

    def numbers(self, first, last):
        """For FROM: the column `n`."""
        return f"generate_series({first}, {last}) n"

    def select_all(self, connection, name, where):
        table = ".".join(map(self.quoted, name.split(".")))
        cursor = connection.execute(f"SELECT * FROM {table} WHERE {where}")
        return [it.name for it in cursor.description], cursor.fetchall()

    def made(self):
        """What a replicator has made in the database."""
        return self.slots() + self.query("SELECT pubname FROM pg_publication")

    def slots(self, column="slot_name"):
        """Without the temporary ones, which copies use."""
        ours = "database = current_database() AND NOT temporary"
        return [
            it for (it,) in self.query(f"SELECT {column} FROM pg_replication_slots WHERE {ours}")
        ]

    def readers(self):
        """The server's ids for those who follow its log."""
        return [it for it in self.slots("active_pid") if it]

    def kill(self, id):
        assert self.value("SELECT pg_terminate_backend(%s, 20000)", [id])

    def lose_log(self):
        """Also while a replicator reads it."""
        from psycopg import errors

        def are_gone():
            ours = "FROM pg_replication_slots WHERE database = current_database()"
            self.execute(f"SELECT pg_terminate_backend(active_pid) {ours}")
            try:
                self.execute(f"SELECT pg_drop_replication_slot(slot_name) {ours}")
            except (errors.ObjectInUse, errors.UndefinedObject):
                return False
            return True

        wait_until(are_gone)

    def drop_silent_readers(self, seconds):
        self.execute(f"ALTER DATABASE {self.name} SET wal_sender_timeout = '{seconds}s'")

    def end_of_log(self):
        return self.value("SELECT pg_current_wal_flush_lsn() - '0/0'")

    def commits(self):
        """It changes with each transaction that writes."""
        return self.value("SELECT pg_snapshot_xmax(pg_current_snapshot())::text")

    def copies(self):
        """How often a table has been copied. The server must log its statements."""
        pattern = rf"^{self.name} LOG: .*: COPY \(SELECT"
        return len(re.findall(pattern, self.server.output(), re.MULTILINE))

    def is_left_alone(self):
        """No connection or temporary slot of a replicator's remains."""
        return not self.value("SELECT count(*) FROM pg_replication_slots WHERE active")

    def transferring(self, seed):
        """A process that runs pgbench's transaction, and ends if it loses its server."""
        load = ["--no-vacuum", "--client=3", "--rate=300", "--time=3600", f"--random-seed={seed}"]
        unlogged = os.environ | {"PGOPTIONS": "-c log_statement=none"}
        return subprocess.Popen([postgres_program("pgbench"), *load, self.url], env=unlogged)

    def transferrers(self):
        return self.value(
            "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'pgbench'"
        )


class MySQLDatabase(Database):
    quote = "`"
    things_made = 1
    bytes_type, moment_type = "varbinary(20)", "timestamp(6)"
    rebuilding = "OPTIMIZE TABLE {}"
    retyping = "ALTER TABLE {} MODIFY {} {}"
    dropping_key = "ALTER TABLE {} DROP PRIMARY KEY"
    driver, async_driver = "pymysql", "aiomysql"
    own_id = "SELECT CONNECTION_ID()"
    refused_login = "Access denied"

    @property
    def is_mariadb(self):
        return isinstance(self.server, MariaDB)

    @property
    def version(self):
        return tuple(map(int, self.value("SELECT VERSION()").split(".")[:2]))

    def create(self):
        with self.server.client() as connection:
            connection.query(f"CREATE DATABASE {self.name} CHARACTER SET utf8mb4")

    def drop(self):
        self.execute(f"DROP DATABASE {self.name}")

    def connect(self):
        return self._connect(autocommit=True)

    def connect_as_application(self):
        from pymysql.cursors import DictCursor

        return self._connect(cursorclass=DictCursor)

    async def connect_async(self):
        import aiomysql
        import asyncmy

        login = self.server.login(self.name)
        if self.is_mariadb:
            return await asyncmy.connect(**login)
        return await aiomysql.connect(db=login.pop("database"), **login)

    def execute(self, statements, parameters=None):
        """Several statements in one text are one transaction, unless DDL commits it."""
        with self._connect() as connection:
            connection.execute(statements, parameters)
            connection.commit()

    def numbers(self, first, last):
        zeros = f"CONCAT('[', REPEAT('0,', {last - first}), '0]')"
        listed = f"JSON_TABLE({zeros}, '$[*]' COLUMNS (i FOR ORDINALITY)) AS listed"
        return f"(SELECT CAST(i AS SIGNED) + {first - 1} AS n FROM {listed}) AS numbers"

    def select_all(self, connection, name, where):
        """PyMySQL leaves booleans, JSON and the zone of a TIMESTAMP to its caller."""
        table = ".".join(map(self.quoted, name.split(".")))
        ((_, definition),) = connection.execute(f"SHOW CREATE TABLE {table}").fetchall()
        cursor = connection.execute(f"SELECT * FROM {table} WHERE {where}")
        names, readers = [it[0] for it in cursor.description], []
        for column in names:
            (kind,) = re.findall(rf'^  "{re.escape(column)}" (.*)', definition, re.MULTILINE)
            readers.append(next((it for word, it in _READERS.items() if word in kind), None))
        return names, [
            tuple(
                it if None in (it, read) else read(it)
                for it, read in zip(row, readers, strict=True)
            )
            for row in cursor.fetchall()
        ]

    def made(self):
        return self.query("SHOW TABLES LIKE 'corrie_positions'")

    def readers(self):
        return [id for id, *_ in self._processes("COMMAND = 'Binlog Dump'")]

    def kill(self, id):
        self.execute(f"KILL {id}")
        wait_until(lambda: not self._processes(f"ID = {id}"))

    def lose_log(self):
        import pymysql

        def is_purged():
            self.execute("FLUSH BINARY LOGS")
            for reader in self.readers():
                with suppress(pymysql.OperationalError):
                    self.execute(f"KILL {reader}")
            self.execute(f"PURGE BINARY LOGS TO '{self.query('SHOW BINARY LOGS')[-1][0]}'")
            return len(self.query("SHOW BINARY LOGS")) == 1

        wait_until(is_purged)

    def drop_silent_readers(self, seconds):
        """One that is silent stands in nobody's way."""

    def end_of_log(self):
        return self.query("SHOW BINARY LOGS")[-1][:2]

    commits = end_of_log

    def copies(self):
        statements = (self.server.folder / "statements").read_bytes()
        return len(re.findall(rb"corrie copy \*/ .* FROM `%s`" % self.name.encode(), statements))

    def is_left_alone(self):
        return not self._processes("ID <> CONNECTION_ID()")

    def transferring(self, seed):
        login = json.dumps(self.server.login(self.name))
        return subprocess.Popen(
            [sys.executable, "-m", "tests.services.transfers", login, str(seed)], cwd=_ROOT
        )

    def transferrers(self):
        return sum(self.value(f"SELECT IS_USED_LOCK('client {it}') IS NOT NULL") for it in range(3))

    def _processes(self, condition):
        ours = f"DB = '{self.name}' AND {condition}"
        return self.query(f"SELECT ID FROM information_schema.PROCESSLIST WHERE {ours}")

    def _connect(self, **options):
        from pymysql.constants import CLIENT

        modes = "ANSI_QUOTES,PIPES_AS_CONCAT,STRICT_ALL_TABLES"
        return _connection_class()(
            **self.server.login(self.name),
            client_flag=CLIENT.MULTI_STATEMENTS,
            init_command=f"SET time_zone = '+00:00', sql_mode = '{modes}'",
            ssl_disabled=True,  # To set up TLS takes longer than most statements.
            **options,
        )


_ROOT = Path(__file__).parents[2]
_READERS = {"json": json.loads, "tinyint(1)": bool, "timestamp": lambda it: it.replace(tzinfo=UTC)}


@cache
def _connection_class():
    import pymysql

    class Connection(pymysql.Connection):
        def execute(self, statements, parameters=None):
            """As psycopg's does."""
            cursor = self.cursor()
            cursor.execute(statements, parameters)
            while cursor.nextset():
                pass
            return cursor

    return Connection
