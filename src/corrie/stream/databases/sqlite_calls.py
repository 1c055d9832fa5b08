"""A SQLite connection that makes a fork wait until its current call has returned.

SQLite has process-wide locks, such as its allocator's. A child that is forked while a pipeline's
thread holds one would hang in its first call to SQLite, for any file.
"""

from __future__ import annotations

import os
import sqlite3
import threading
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from corrie.runtime import env

_RETRY_SECONDS = 0.005

_open: set[Connection] = set()
_opening = threading.RLock()
_held_for_fork = ExitStack()


class Connection:
    """One thread at a time may use it."""

    def __init__(self, path: str, busy_seconds: float, is_uri: bool = False) -> None:
        self._calling, self._busy_seconds = threading.RLock(), busy_seconds
        with _opening:
            self._connection = sqlite3.connect(
                path, timeout=0, isolation_level=None, check_same_thread=False, uri=is_uri
            )
            _open.add(self)
        self.most_values = self._connection.getlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER)

    @property
    def in_transaction(self) -> bool:
        return self._connection.in_transaction

    def execute(self, statement: str, values: Sequence[Any] = ()) -> Rows:
        """Waits for a locked file here instead of inside SQLite, so that a fork is not delayed."""
        deadline = env.monotonic() + self._busy_seconds
        while True:
            try:
                with self._calling:
                    return Rows(self._connection.execute(statement, values), self._calling)
            except sqlite3.OperationalError as error:
                if code_of(error) != sqlite3.SQLITE_BUSY or env.monotonic() >= deadline:
                    raise
            env.sleep(_RETRY_SECONDS)

    def close(self) -> None:
        with self._calling:
            self._connection.close()
        _open.discard(self)


class Rows:
    """A cursor. Fetching also calls into SQLite, so it takes the same lock."""

    def __init__(self, cursor: sqlite3.Cursor, calling: threading.RLock) -> None:
        self._cursor, self._calling = cursor, calling
        self.rowcount = cursor.rowcount

    def fetchone(self) -> Any:
        with self._calling:
            return self._cursor.fetchone()

    def fetchmany(self, count: int) -> list[Any]:
        with self._calling:
            return self._cursor.fetchmany(count)

    def fetchall(self) -> list[Any]:
        with self._calling:
            return self._cursor.fetchall()


def code_of(error: sqlite3.Error) -> int:
    """SQLite's primary result code, or 0 for an error of Python's module."""
    return getattr(error, "sqlite_errorcode", 0) & 255


def _wait_for_calls() -> None:
    _opening.acquire()
    for connection in list(_open):
        _held_for_fork.enter_context(connection._calling)


def _let_calls_go_on() -> None:
    _held_for_fork.close()
    _opening.release()


os.register_at_fork(
    before=_wait_for_calls, after_in_parent=_let_calls_go_on, after_in_child=_let_calls_go_on
)
