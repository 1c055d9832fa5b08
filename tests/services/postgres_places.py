"""A rollup database in a schema of its own, with what the stream tests ask of a `Place`."""

import json
import uuid
from contextlib import contextmanager
from datetime import UTC, datetime

from tests.stream.places import Place


class PostgresPlace(Place):
    def __init__(self, folder, server, options=""):
        super().__init__(folder)
        self.server, self.schema = server, f"rollups_{uuid.uuid4().hex}"
        self.database = server.url(self.schema, options)

    def another(self, name):
        return PostgresPlace(self.folder / name, self.server)

    @contextmanager
    def session(self):
        with self.server.client() as connection:
            connection.execute(f"SET search_path = {self.schema}")
            yield connection

    def query(self, sql):
        with self.session() as connection:
            if sql.startswith("CREATE"):
                connection.execute(f"CREATE SCHEMA IF NOT EXISTS {self.schema}")
            cursor = connection.execute(sql)
            names = [column.name for column in cursor.description or ()]
            return [dict(zip(names, map(_plain, row), strict=True)) for row in names and cursor]

    @contextmanager
    def locked(self, pipeline):
        with self.session() as connection, connection.transaction():
            connection.execute("SELECT FROM corrie_database FOR UPDATE")
            yield

    @contextmanager
    def full(self, pipeline):
        self.query(
            "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS "
            "$$ BEGIN RAISE 'the disk is full' USING ERRCODE = 'disk_full'; END $$; "
            "CREATE TRIGGER refusal BEFORE UPDATE ON corrie_database EXECUTE FUNCTION refuse()"
        )
        yield
        self.query("DROP FUNCTION refuse CASCADE")

    @contextmanager
    def restored_afterwards(self):
        found = self.query(f"SELECT tablename FROM pg_tables WHERE schemaname = '{self.schema}'")
        tables = [row["tablename"] for row in found]
        for name in tables:
            self.query(f'CREATE TABLE "backup {name}" AS TABLE "{name}"')
        yield
        for name in tables:
            self.query(f'TRUNCATE "{name}"; INSERT INTO "{name}" TABLE "backup {name}"')

    def blob(self, digits):
        return f"'\\x{digits}'"


def _plain(value):
    """As SQLite holds it."""
    if isinstance(value, datetime):
        return value.astimezone(UTC).isoformat("T", "microseconds").replace("+00:00", "Z")
    return json.dumps(value) if isinstance(value, list) else value
