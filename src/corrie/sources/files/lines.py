"""Text that can be cut into blocks of whole records, so that it can be read as it arrives.

A format only reports a line that it cannot read. Publishing stops there, and collecting goes on.
"""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol, TypeAlias

if TYPE_CHECKING:
    import pyarrow as pa

BLOCK_BYTES = 2 << 20
MAX_FRONT_BYTES = 4 << 20
"""How much of a text is looked at for its format and its header."""
MAX_RECORD_BYTES = 16 << 20
MAX_JSON_BYTES = 256 << 20
"""For a record of a JSON file that is read whole."""
MAX_QUOTED_BYTES = 128 << 20
"""How far past the end of its line a quote is followed, before it counts as never closed."""

_SHOWN_BYTES = 2000
_LINE_END = re.compile(rb"\r\n?|\n")

Scan: TypeAlias = Callable[[bytes], int | Literal["open", "invalid"]]
"""Is given one record piece by piece, and answers where in the piece it ends."""


def too_long(limit_bytes: int) -> str:
    """What follows "the line"."""
    return f"is longer than {limit_bytes >> 20} MiB, the limit for a record"


class Overlong(NamedTuple):
    """A piece of a record that is too long to read."""

    data: bytes
    bad_line: BadLine | None = None
    """On the last piece only, so that the record is reported once."""


class BadLine(NamedTuple):
    reason: str
    """What follows "the line"."""
    text: str


class Parsed(NamedTuple):
    rows: pa.RecordBatch
    """Every column is text."""
    bad_lines: list[BadLine]


class Framing(Protocol):
    """Where records end."""

    def whole(self, data: bytes, is_end: bool) -> int:
        """The length of the whole records at the front. `is_end` says that no more will come."""

    def scan(self) -> Scan:
        """Follows one record without holding it."""


class Lines:
    """The framing in which each line is a record."""

    def whole(self, data: bytes, is_end: bool) -> int:
        return whole_lines(data, is_end)

    def scan(self) -> Scan:
        return lambda piece: end.end() if (end := _LINE_END.search(piece)) else "open"


class LineFormat(Framing, Protocol):
    start_bytes: int
    """Where the first record starts."""
    separator: str | None
    optional: Collection[str]
    """The columns that are none unless they have a value."""
    notes: Sequence[str]

    def split(self, data: bytes) -> list[bytes]:
        """The records of a block, blank ones too, each with its line end."""

    def parse(self, data: bytes, unneeded: Collection[str] = ()) -> Parsed:
        """`data` is whole records, in UTF-8. The `unneeded` columns may be left out."""


def data_of(block: bytes | Overlong) -> bytes:
    return block if isinstance(block, bytes) else block.data


def whole_lines(data: bytes, is_end: bool) -> int:
    return len(data) if is_end else (data.rfind(b"\n") + 1 or data.rfind(b"\r") + 1)


def blocks(
    read: Callable[[int], bytes], framing: Framing, is_complete: bool = True, pending: bytes = b""
) -> Iterator[bytes | Overlong]:
    """Runs of whole records. Unless the input `is_complete`, half a record waits for its end."""
    unread: deque[bytes] = deque()

    def read_block() -> bytes:
        return unread.popleft() if unread else read(BLOCK_BYTES)

    while True:
        if size := framing.whole(pending, False):
            yield pending[:size]
            pending = pending[size:]
        elif len(pending) > MAX_RECORD_BYTES:
            rest = yield from _long_record(pending, read_block, framing.scan(), is_complete)
            if rest is None:
                return
            unread.extendleft(filter(None, reversed(rest)))
            pending = b""
        elif more := read_block():
            pending += more
        elif is_complete and pending:
            size = framing.whole(pending, True)
            yield pending[:size]
            pending = pending[size:]
        else:
            return


def _long_record(
    piece: bytes, read_block: Callable[[], bytes], scan: Scan, is_complete: bool
) -> Generator[bytes | Overlong, None, list[bytes] | None]:
    """Passes over the record that `piece` starts. Returns what was read beyond it, if it ends.

    A quote that never closes costs its own line, and not the rest of the file. So the lines after
    the first are held until it is known whether they belong to the record.
    """
    bad_line = BadLine(too_long(MAX_RECORD_BYTES), piece[:_SHOWN_BYTES].decode(errors="replace"))
    passed_bytes = 0
    while not whole_lines(piece, False):
        scan(piece)
        yield Overlong(piece)
        passed_bytes += len(piece)
        if not (piece := read_block()):
            if is_complete:
                yield Overlong(b"", bad_line)
            return None
    line_end = next(_LINE_END.finditer(piece)).end()
    line, held = piece[:line_end], [piece[line_end:]]
    if (end := scan(line)) == "open":
        end, held_bytes = scan(held[0]), len(held[0])
        while end == "open" and held_bytes <= MAX_QUOTED_BYTES:
            held.append(more := read_block())
            held_bytes += len(more)
            if not more and not is_complete:
                return None
            end = scan(more or b"\n")
            if not more:
                break
        if isinstance(end, int):
            yield from map(Overlong, [line, *held[:-1]])
            yield Overlong(held[-1][:end], bad_line)
            return [held[-1][end:]]
    yield Overlong(line, bad_line) if passed_bytes + len(line) > MAX_RECORD_BYTES else line
    return held
