"""Streams over services that read and write a blob in chunks."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterator
from typing import Any

from corrie.errors import StoreError

LAYOUT = 1
"""The version of the way that files are laid out in a database. Each file records its own."""


def require_layout(layout: int, name: str, url: str) -> None:
    if layout != LAYOUT:
        raise StoreError(f"{name} in {url} has layout {layout}, which needs a newer corrie")


class ChunkReader(io.RawIOBase):
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not self._rest:
            chunk = next(self._chunks, None)
            if chunk is None:
                return 0
            self._rest = memoryview(chunk)
        with memoryview(buffer).cast("B") as into:
            count = min(len(into), len(self._rest))
            into[:count] = self._rest[:count]
        self._rest = self._rest[count:]
        return count


class ChunkWriter(io.RawIOBase):
    """Hands each full chunk to `send`, with its number, once more follows it.

    The caller sends `last` in the call that makes the blob appear, so a small blob takes one call.
    """

    def __init__(self, chunk_bytes: int, send: Callable[[int, bytes], object]) -> None:
        self.sent = 0
        self.size_bytes = 0
        self._chunk_bytes = chunk_bytes
        self._send = send
        self._pending = bytearray()

    @property
    def last(self) -> bytes:
        return bytes(self._pending)

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        rest = memoryview(data).cast("B")
        count = len(rest)
        while len(rest) > (room := self._chunk_bytes - len(self._pending)):
            self._pending += rest[:room]
            rest = rest[room:]
            self._send(self.sent, self.last)
            self.sent += 1
            self._pending.clear()
        self._pending += rest
        self.size_bytes += count
        return count
