"""When to give up on a log that cannot be decoded, and copy the tables instead."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from corrie.errors import SourceError

_MAX_IN_A_ROW = 3


class UndecodableLog(SourceError):
    """Something in the log cannot be read, and may fail so at that place every time."""


class BadReads:
    def __init__(self) -> None:
        self._count = 0

    @contextmanager
    def counting(self) -> Iterator[None]:
        try:
            yield
        except UndecodableLog:
            self._count += 1
            raise
        except Exception:
            self._count = 0
            raise

    def are_too_many(self) -> bool:
        """After a yes, the count starts again."""
        if self._count < _MAX_IN_A_ROW:
            return False
        self._count = 0
        return True
