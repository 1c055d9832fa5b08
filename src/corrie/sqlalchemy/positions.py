"""Takes positions on connections of its own.

A request's session often still holds a connection when its position is taken. If each request
then asked the same pool for a second one, a busy server would run out and deadlock.
"""

from __future__ import annotations

import os
import threading
from typing import Any

from sqlalchemy import Engine, event, exc

from corrie.errors import UsageError
from corrie.sqlalchemy.values import MYSQL_DIALECTS


class Positions:
    def __init__(self, engine: Any) -> None:
        self._application_engine = engine
        self._lock = threading.Lock()
        self._own: tuple[int, Any] | None = None
        """An engine, and the process that made it."""
        event.listen(engine, "engine_disposed", self._dispose)

    def take(self) -> str:
        try:
            return self._take_once()
        except exc.DBAPIError as error:
            if not error.connection_invalidated:
                raise
        return self._take_once()  # The server had closed a pooled connection.

    def _take_once(self) -> str:
        from corrie.replication.positions import mysql, postgres
        from corrie.replication.positions.exchange import run

        def execute(statement: str) -> Any:
            result = connection.exec_driver_sql(statement)
            return result.scalar_one() if result.returns_rows else None

        with self._engine().begin() as connection:
            kind = mysql if connection.dialect.name in MYSQL_DIALECTS else postgres
            return run(kind.exchange(), execute)

    def _engine(self) -> Any:
        given = self._application_engine
        if given.dialect.name not in ("postgresql", *MYSQL_DIALECTS):
            raise UsageError(
                f"only PostgreSQL, MySQL and MariaDB have positions, and the engine is {given.name}"
            )
        with self._lock:
            if self._own is None or self._own[0] != os.getpid():
                self._own = os.getpid(), Engine(given.pool.recreate(), given.dialect, given.url)
            return self._own[1]

    def _dispose(self, _: Any) -> None:
        own, self._own = self._own, None
        if own is not None:
            own[1].dispose(close=own[0] == os.getpid())
