"""Notes each write on the request that made it, and whether it is committed yet."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary, WeakValueDictionary

from sqlalchemy import event
from sqlalchemy.orm import Session

from corrie.orm.replica import Replica, Writes
from corrie.orm.statements import may_write

_sessions: ContextVar[WeakValueDictionary[int, Any]] = ContextVar("corrie.sessions")
"""Those that have begun a transaction in this request, by id."""


def watch(engine: Any, replica: Replica) -> None:
    # By connection, since a transaction may end outside its request's context.
    writers: WeakKeyDictionary[Any, list[Writes]] = WeakKeyDictionary()

    def note(connection: Any, cursor: Any, statement: str, *_: Any) -> None:
        writes = replica.writes
        if writes is None or not may_write(statement):
            return
        if _is_autocommit(connection.connection):
            _note_commit(writes)
        elif id(connection) not in writes.uncommitted:
            writes.uncommitted.add(id(connection))
            writers.setdefault(connection, []).append(writes)

    def end(is_committed: bool, connection: Any, *_: Any) -> None:
        """SQLAlchemy calls it just before the transaction ends, and not after."""
        for writes in writers.pop(connection, ()):
            writes.uncommitted.discard(id(connection))
            if is_committed:
                _note_commit(writes)

    event.listen(engine, "before_cursor_execute", note)
    for name in ("commit", "commit_twophase", "rollback", "rollback_twophase"):
        event.listen(engine, name, partial(end, name.startswith("commit")))
    if not event.contains(Session, "after_transaction_create", _note_session):
        event.listen(Session, "after_transaction_create", _note_session)


@contextmanager
def watching_sessions() -> Iterator[Callable[[], bool]]:
    """Gives a test of whether a session that is used in the block has changes to flush."""
    sessions: WeakValueDictionary[int, Any] = WeakValueDictionary()

    def has_unflushed() -> bool:
        alive = filter(None, (it() for it in sessions.valuerefs()))
        return any(it.identity_map.check_modified() or it.new or it.deleted for it in alive)

    token = _sessions.set(sessions)
    try:
        yield has_unflushed
    finally:
        _sessions.reset(token)


def _is_autocommit(pooled: Any) -> bool:
    """In MySQL's drivers, `autocommit` is the method that sets it."""
    found = getattr(pooled.dbapi_connection, "autocommit", False)
    return bool(pooled.driver_connection.get_autocommit() if callable(found) else found)


def _note_session(session: Any, _: Any) -> None:
    if (sessions := _sessions.get(None)) is not None:
        sessions[id(session)] = session


def _note_commit(writes: Writes) -> None:
    writes.is_after_position = True
    writes.commits += 1
