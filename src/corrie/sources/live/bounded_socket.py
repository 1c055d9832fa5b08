"""A listening socket that bounds the number of its connections, and what each reads at once.

Uvicorn accepts without end and waits for ever for a request's head, so silent clients could use up
the file descriptors that the database and the store need.
"""

from __future__ import annotations

import resource
import socket
from contextlib import suppress
from typing import Any, TypeAlias

Peer: TypeAlias = tuple[str, int]

_MOST_CONNECTIONS = 2048
_READ_BYTES = 64 << 10


class _Connection(socket.socket):
    """Limits each read, or asyncio would buffer 256 KiB for each connection outside any budget."""

    def recv(self, size: int, flags: int = 0, /) -> bytes:
        return super().recv(min(size, _READ_BYTES), flags)

    def recv_into(self, buffer: Any, nbytes: int = 0, flags: int = 0) -> int:
        """asyncio reads with this method under TLS."""
        return super().recv_into(buffer, min(nbytes or len(buffer), _READ_BYTES), flags)


class BoundedSocket(socket.socket):
    """At the limit, a new connection evicts the oldest one that is not waiting for an answer."""

    def __init__(self, bound: socket.socket) -> None:
        super().__init__(fileno=bound.detach())
        self.unanswered: set[Peer] = set()
        self._peers: dict[socket.socket, Peer] = {}
        self._has_evicted = False
        descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        is_unlimited = descriptors == resource.RLIM_INFINITY
        self._most = _MOST_CONNECTIONS if is_unlimited else min(descriptors // 3, _MOST_CONNECTIONS)

    def accept(self) -> tuple[socket.socket, Any]:
        if self._has_evicted:
            # This yields to the event loop, so that it can close the evicted connection.
            self._has_evicted = False
            raise BlockingIOError
        accepted, address = super().accept()
        connection = _Connection(fileno=accepted.detach())
        if len(self._peers) >= self._most:
            self._peers = {it: peer for it, peer in self._peers.items() if it.fileno() >= 0}
        if len(self._peers) >= self._most:
            oldest = next(
                (it for it, peer in self._peers.items() if peer not in self.unanswered), None
            )
            if oldest is None:
                connection.close()
                raise ConnectionAbortedError
            del self._peers[oldest]
            self._has_evicted = True
            with suppress(OSError):
                oldest.shutdown(socket.SHUT_RDWR)
        self._peers[connection] = address[:2]
        return connection, address
