"""Idle connections to a database, kept for reuse."""

from __future__ import annotations

import select
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any


class Pool:
    """It has no limit, so a call that hangs holds up neither others nor `close`."""

    def __init__(self, connect: Callable[[], Any]) -> None:
        """A connection has `fileno` and `close`."""
        self._connect = connect
        self._idle: deque[Any] = deque()
        self._is_closed = False

    def take(self) -> Any:
        with suppress(IndexError):
            # An idle connection is readable only if the server has closed it.
            while _is_readable((connection := self._idle.pop()).fileno()):
                connection.close()
            return connection
        return self._connect()

    def give_back(self, connection: Any) -> None:
        """Takes a connection that is open, and has no call under way."""
        self._idle.append(connection)
        if self._is_closed:
            self.close()

    def close(self) -> None:
        self._is_closed = True
        with suppress(IndexError):
            while True:
                self._idle.pop().close()


def _is_readable(descriptor: int) -> bool:
    poller = select.poll()
    poller.register(descriptor, select.POLLIN)
    return bool(poller.poll(0))
