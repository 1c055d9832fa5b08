"""Connections that are kept between calls, for clients that have no pool of their own."""

from __future__ import annotations

import select
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any


class Pool:
    """It never makes a caller wait, so a call that hangs holds up neither others nor `close`."""

    def __init__(self, connect: Callable[[], Any], descriptor_of: Callable[[Any], int]) -> None:
        self._connect = connect
        self._descriptor_of = descriptor_of
        self._idle: deque[Any] = deque()
        self._is_closed = False

    def take(self) -> Any:
        with suppress(IndexError):
            # An idle connection has nothing to say, except that the server has hung up.
            while _is_readable(self._descriptor_of(connection := self._idle.pop())):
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
