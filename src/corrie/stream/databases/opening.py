"""Chooses the database class for a path or a URL."""

from __future__ import annotations

import os
import re

from corrie.errors import UsageError
from corrie.extras import needing
from corrie.stream.databases.protocols import Database

_POSTGRES, _MYSQL = ("postgres", "postgresql"), ("mariadb", "mysql")
URL_SCHEMES = (*_POSTGRES, *_MYSQL)

_NEAR_URL = re.compile(
    rf"^({'|'.join(URL_SCHEMES)}):|^[^/\\]*:[^/\\]+@|(^|[\s;])(host|dbname|password)\s*=", re.I
)
"""Matches a mistyped URL or libpq's keywords, which would create a file named after a password."""


def open_database(location: str | os.PathLike[str], *, may_create: bool = True) -> Database:
    expected = "database takes the path of a SQLite file, or a postgresql:// or mysql:// URL"
    if not isinstance(location, str | os.PathLike) or os.fspath(location) in ("", ":memory:"):
        raise UsageError(f"{expected}, not {location!r:.60}")
    scheme, is_url, _ = os.fspath(location).partition("://")
    if not is_url:
        if _NEAR_URL.search(scheme):
            raise UsageError(f"{expected}, as in postgresql://user:password@host:5432/db")
        from corrie.stream.databases.sqlite import SqliteDatabase

        return SqliteDatabase(os.fspath(location), may_create)
    if scheme.lower() in _MYSQL:
        with needing("mysql", "a rollup database in MySQL"):
            from corrie.stream.databases.mysql import MysqlDatabase

        return MysqlDatabase(os.fspath(location), may_create)
    if scheme.lower() not in _POSTGRES:
        raise UsageError(f"{expected}, not a {scheme}:// URL")
    with needing("postgres", "a rollup database in PostgreSQL"):
        from corrie.stream.databases.postgres import PostgresDatabase

    return PostgresDatabase(os.fspath(location), may_create)
