"""Protects a SQLite file against what SQLite itself does not notice.

- `FileUse` makes the writers of one process take turns, and refuses a file inherited by a fork.
- `FileIdentity` notices that the file was deleted, moved or replaced while it is open. SQLite
  would go on committing to the file that it opened, although nobody could read it again.
"""

from __future__ import annotations

import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from corrie.errors import UsageError
from corrie.runtime import env
from corrie.runtime.process import Process
from corrie.stream.databases.protocols import DatabaseError, Queued, Unavailable
from corrie.stream.databases.sqlite_calls import Connection

_WRITE_LOCK_SECONDS = 0.2
_CHECKPOINT_SECONDS = 1.0
_RETRY_SECONDS = 0.05

_uses: set[FileUse] = set()
_write_locks: dict[str, threading.Lock] = {}


class FileUse:
    """Registers one open connection to a file."""

    def __init__(self, path: str) -> None:
        self._name, self.path, self.process = path, os.path.realpath(path), Process()
        self._write_lock = _write_locks.setdefault(self.path, threading.Lock())
        _uses.add(self)

    @contextmanager
    def write_lock(self) -> Iterator[None]:
        """Without this lock, a long save would look like an outage to the other writers."""
        if not self._write_lock.acquire(timeout=_WRITE_LOCK_SECONDS):
            raise Queued(f"{self._name} is locked by another save of this process")
        try:
            yield
        finally:
            self._write_lock.release()

    def end(self) -> None:
        _uses.discard(self)


def check_not_inherited(path: str) -> None:
    """Refuses a file that was open when this process was forked.

    A child inherits SQLite's record of its locks, but not the locks. The parent would believe that
    it is the last user, and delete the write-ahead log with the child's saves.
    """
    real_path = os.path.realpath(path)
    for use in list(_uses):
        if use.path == real_path and not use.process.is_current:
            raise UsageError(
                f"process {use.process.pid} had {path} open when it forked, so SQLite would lose "
                "what this one saves there; fork before opening it, start the child with spawn, "
                "or send events through a Client"
            )


class FileIdentity:
    """Any thread may check it."""

    def __init__(self, path: str) -> None:
        self._name, self._path = path, os.path.abspath(path)
        self._files = {self._path: os.stat(path)}
        self._checked_change: tuple[int, int] | None = None
        self._database_id: str | None = None
        self._has_ended = False

    def include_log(self) -> None:
        """Also watches the write-ahead log, which exists from the first commit until closing."""
        log = f"{os.path.realpath(self._path)}-wal"
        if os.path.exists(log):
            self._files = {**self._files, log: os.stat(log)}
        self._check_content()

    def check(self) -> None:
        try:
            self._check_files()
        except DatabaseError:
            if not self._has_ended:
                raise
        except OSError as error:
            raise Unavailable(f"{self._name}: {error.strerror}") from error

    def end(self) -> None:
        """Call it before the connection closes, since that may delete the log."""
        self._has_ended = True

    def _check_files(self) -> None:
        for path, opened in self._files.items():
            try:
                is_same = os.path.samestat(os.stat(path), opened)
            except (FileNotFoundError, NotADirectoryError):
                raise self._error(path, "deleted or moved") from None
            if not is_same:
                raise self._error(path, "replaced")
        if len(self._files) > 1:
            self._check_content()

    def _check_content(self) -> None:
        """Compares the database's id, because an overwritten file keeps its inode."""
        status = os.stat(self._path)
        if (change := (status.st_size, status.st_mtime_ns)) == self._checked_change:
            return
        if status.st_size == 0:
            raise self._error(self._path, "emptied")
        deadline = env.monotonic() + _CHECKPOINT_SECONDS
        # In the middle of a checkpoint, the file may not be readable without its log.
        while (found := self._id_in_file()) != self._database_id and self._database_id is not None:
            if found is not None or env.monotonic() > deadline:
                raise self._error(self._path, "overwritten")
            env.sleep(_RETRY_SECONDS)
        self._checked_change, self._database_id = change, found

    def _id_in_file(self) -> str | None:
        """Reads the id without the write-ahead log. A new database has none there yet."""
        # This reads through SQLite, because closing our own descriptor would drop its file locks.
        address = f"{Path(self._path).as_uri()}?mode=ro&immutable=1"
        try:
            with closing(Connection(address, 0, is_uri=True)) as connection:
                rows = connection.execute("SELECT id FROM corrie_database").fetchall()
        except sqlite3.Error:
            return None
        return str(rows[0][0]) if rows else None

    def _error(self, path: str, fate: str) -> DatabaseError:
        subject = self._name if path == self._path else f"the log of {self._name} ({path})"
        return DatabaseError(
            f"{subject} was {fate} while the pipeline had it open, so its saves are not durable; "
            "close every pipeline before you move, delete or restore the database"
        )
