"""Connections to PostgreSQL on which no call can hang.

The server enforces `statement_timeout`, so that is no help when the server itself has stopped.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Generator
from contextlib import closing
from typing import Any

import psycopg

from corrie.runtime import env
from corrie.store.backends.address import TIMEOUT_SECONDS, Address

_POOLER_ROUNDS = 10


class _Connection(psycopg.Connection):  # type: ignore[misc]
    timeout_seconds = math.inf
    while_waiting: Callable[[], None] | None = None
    """Called as long as the server is silent. It may raise to give up the connection."""

    def wait(self, gen: Generator[Any, Any, Any], *arguments: Any, **named: Any) -> Any:
        """psycopg does all its waiting here, and resumes `gen` ten times a second meanwhile."""
        return super().wait(self._limited(gen), *arguments, **named)

    def _limited(self, steps: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        last_received = env.monotonic()
        try:
            wanted = next(steps)
            while True:
                if ready := (yield wanted):
                    last_received = env.monotonic()
                elif env.monotonic() - last_received > self.timeout_seconds:
                    self.pgconn.finish()
                    raise TimeoutError(f"the server is silent for {self.timeout_seconds:g} s")
                elif self.while_waiting is not None:
                    self.while_waiting()
                wanted = steps.send(ready)
        except StopIteration as end:
            return end.value


def connect(address: Address, **defaults: object) -> Any:
    """Connects in autocommit mode. It prepares no statements, so it works through a pooler."""
    settings = {
        "user": address.user,
        "password": address.password,
        "connect_timeout": math.ceil(min(address.timeout_seconds, TIMEOUT_SECONDS)),
        "fallback_application_name": "corrie",
        "client_encoding": "UTF8",
        **defaults,
        **address.options,
    }
    connection = _Connection.connect(
        f"postgresql://{address.hosts}{address.path}",
        autocommit=True,
        prepare_threshold=None,
        **settings,
    )
    connection.timeout_seconds = address.timeout_seconds
    return connection


def is_shared(connection: Any, address: Address) -> bool:
    """Whether a pooler lends the server's connection to others between transactions."""
    first = _server_process(connection)
    if first == connection.info.backend_pid:
        return False  # A pooler makes up the process id that it tells its clients.
    with closing(connect(address)) as other:
        # A pooler either reuses the connection that it got back last, or takes them in turn. Other
        # clients' statements come between ours, so one round can look like a session by chance.
        clients = (connection, connection, other, other) * _POOLER_ROUNDS
        return any((_server_process(it) == first) != (it is connection) for it in clients)


def _server_process(connection: Any) -> int:
    return int(connection.execute("SELECT pg_backend_pid()").fetchone()[0])
