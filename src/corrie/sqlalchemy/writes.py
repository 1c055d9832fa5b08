"""Notes each write on the request that made it, and whether it is committed yet."""

from __future__ import annotations

from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from sqlalchemy import event

from corrie.orm.replica import Replica, Writes
from corrie.orm.statements import may_write


def watch(engine: Any, replica: Replica) -> None:
    # By connection, since a transaction may end outside its request's context.
    writers: WeakKeyDictionary[Any, list[Writes]] = WeakKeyDictionary()

    def note(connection: Any, cursor: Any, statement: str, *_: Any) -> None:
        scope = replica.scope
        if scope is None or not may_write(statement):
            return
        if getattr(connection.connection.dbapi_connection, "autocommit", False):
            scope.writes.is_after_position = True
        elif id(connection) not in scope.writes.uncommitted:
            scope.writes.uncommitted.add(id(connection))
            writers.setdefault(connection, []).append(scope.writes)

    def end(is_committed: bool, connection: Any, *_: Any) -> None:
        for writes in writers.pop(connection, ()):
            writes.uncommitted.discard(id(connection))
            writes.is_after_position |= is_committed

    event.listen(engine, "before_cursor_execute", note)
    for name in ("commit", "commit_twophase", "rollback", "rollback_twophase"):
        event.listen(engine, name, partial(end, name.startswith("commit")))
