"""Notes each write on the request that made it.

It watches the driver's cursors, since Django's `execute_wrapper` misses COPY and `callproc`.
"""

from __future__ import annotations

from functools import cache
from typing import Any

from django.db import connections
from django.db.backends.signals import connection_created

from corrie.django import conf
from corrie.django.replica import replica
from corrie.orm.statements import may_write

_CURSOR_CLASS = {"postgresql": "cursor_factory", "mysql": "cursorclass"}
"""The attribute of the driver's connection."""
_TAKING_SQL = ("execute", "executemany", "stream", "copy", "callproc")


def watch_connections() -> None:
    connection_created.connect(_watch)
    for connection in connections.all(initialized_only=True):
        if connection.connection is not None:
            _watch(connection)


def _watch(connection: Any, **_: Any) -> None:
    if connection.alias == conf.alias() and (name := _CURSOR_CLASS.get(connection.vendor)):
        base = getattr(connection.connection, name)
        if not hasattr(base, "_corrie_watches"):  # A pool reuses connections.
            setattr(connection.connection, name, _watching(base))


@cache
def _watching(base: type) -> type:
    def noting(name: str) -> Any:
        method = getattr(base, name)

        def note(cursor: Any, *arguments: Any, **options: Any) -> Any:
            scope = replica.scope
            if scope is not None and (
                name == "callproc" or not arguments or may_write(arguments[0])
            ):
                scope.writes.is_after_position = True
            return method(cursor, *arguments, **options)

        return note

    methods = {it: noting(it) for it in _TAKING_SQL if hasattr(base, it)}
    return type(base.__name__, (base,), methods | {"_corrie_watches": True})
