"""Text that can be cut into blocks of whole records, so that it can be read as it arrives.

A format only reports a line that it cannot read. Publishing stops there, and collecting goes on.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

if TYPE_CHECKING:
    import pyarrow as pa

BLOCK_BYTES = 1 << 20
MAX_RECORD_BYTES = 16 << 20


class Flaw(NamedTuple):
    reason: str
    """What follows "the line"."""
    text: str


class Parsed(NamedTuple):
    rows: pa.RecordBatch
    """Every column is text."""
    flaws: list[Flaw]


class LineFormat(Protocol):
    start_bytes: int
    """Where the first record starts."""
    separator: str | None
    optional: Collection[str]
    """The columns that are none unless they have a value."""
    notes: Sequence[str]

    def whole(self, data: bytes, is_end: bool) -> int:
        """The length of the whole records at the front. `is_end` says that no more will come."""

    def split(self, data: bytes) -> list[bytes]:
        """The records of a block, blank ones too, each with its line end."""

    def parse(self, data: bytes) -> Parsed:
        """`data` is whole records, in UTF-8."""


def whole_lines(data: bytes, is_end: bool) -> int:
    return len(data) if is_end else (data.rfind(b"\n") + 1 or data.rfind(b"\r") + 1)


def blocks(
    read: Callable[[int], bytes],
    whole: Callable[[bytes, bool], int],
    is_complete: bool = True,
    pending: bytes = b"",
) -> Iterator[bytes]:
    """Runs of whole records. Unless the input `is_complete`, half a line waits for its end."""
    while True:
        more = b"" if whole(pending, False) else read(BLOCK_BYTES)
        pending += more
        size = whole(pending, False)
        if not size and len(pending) > MAX_RECORD_BYTES:
            size = len(pending)
        if not size and not more:
            if not is_complete or not pending:
                return
            size = whole(pending, True)
        if size:
            yield pending[:size]
            pending = pending[size:]
