"""Wrappers that get more out of one read of a blob, since a second is another download."""

from __future__ import annotations

import io
from collections.abc import Callable
from typing import Any

from corrie.store.protocols import Stream


class Tee(io.RawIOBase):
    """Also hands whatever is read to `copy`."""

    def __init__(self, stream: Stream, copy: Callable[[Any], object]) -> None:
        self._stream = stream
        self._copy = copy

    def readinto(self, buffer: Any) -> int:
        count = self._stream.readinto(buffer) or 0
        with memoryview(buffer) as view, view[:count] as filled:
            self._copy(filled)
        return count


class Rewindable(io.RawIOBase):
    """Can go back to the start once, and until then keeps what was read."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._front = io.BytesIO()
        self._now: Stream = Tee(stream, self._front.write)

    def rewind(self) -> None:
        self._front.seek(0)
        self._now = self._stream

    def readinto(self, buffer: Any) -> int:
        return self._front.readinto(buffer) or self._now.readinto(buffer) or 0
