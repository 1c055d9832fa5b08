"""Events from the formats that can be cut into chunks of whole lines.

Unlike in `corrie publish`, a bad line is rejected and the rest are still read. No type is inferred
from a chunk, because an event's meaning must not depend on its neighbours.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import IO, NamedTuple

from corrie.errors import DataError
from corrie.sources.events.json_events import JsonEvents
from corrie.sources.files import encodings, lines
from corrie.sources.files.formats import format_of, line_format
from corrie.sources.files.options import FileOptions
from corrie.stream.compiler.program import Path
from corrie.stream.model.partials import Chunk, Reject
from corrie.stream.reporting import logger


class Reading(NamedTuple):
    options: FileOptions
    uses: Mapping[str, str | None]
    """How the rollups use each field, from `SourcePort.uses`."""
    paths: Sequence[Path]


class EventLines:
    def __init__(
        self,
        name: str,
        front: bytes,
        reading: Reading,
        stream: IO[bytes] | None = None,
        is_decoded: bool = False,
    ) -> None:
        """`front` is the first bytes. `stream` is the whole content, or `None` for a pipe."""
        self._name, self._stream, options = name, stream, reading.options
        self._given = None if is_decoded else options.encoding
        self._guessed = None if self._given or is_decoded else _code_page(front)
        self.framing: lines.Framing = lines.Lines()
        self._start_bytes, self._text = 0, None
        self._json = JsonEvents(reading.paths, reading.uses)
        self._warning: str | None = None
        if (kind := format_of(name, front, options)) != "jsonl":
            # This import is late because it loads pyarrow, which is slow.
            from corrie.sources.events.text import TextEvents

            format = line_format(kind, front, options, self._given or self._guessed or "utf-8")
            self.framing, self._start_bytes = format, format.start_bytes
            for note in format.notes:
                logger.info("%s: %s", name, note)
            body = front[self._start_bytes :]
            first = self._utf8(body[: format.whole(body, False)])
            self._text = TextEvents(format, options, reading.uses, first, self._from_start)
            if kind != "logfmt":  # In logfmt, it is normal for lines to have different keys.
                self._warning = _absent_columns_warning(self._text.names, reading.uses)

    def parse(self, data: bytes, offset: int) -> Callable[[], Chunk]:
        """Any thread may call this, but its results must be called in the order of the file.

        `offset` is where the data starts in its file.
        """
        if self._warning and offset == 0:
            logger.warning("%s %s", self._name, self._warning)
        data = self._utf8(data[max(self._start_bytes - offset, 0) :])
        if (text := self._text) is None:
            chunk = self._json.lines(data.replace(b"\r", b"\n"), self._name)
            return lambda: chunk
        cells = text.split(data)
        unreadable = list(map(self._reject, cells.bad_lines))
        if not cells.rows.num_rows:
            return lambda: Chunk((), None, unreadable, self._name)
        return lambda: Chunk(text.plain(cells), None, unreadable, self._name, is_untyped=True)

    def rejected(self, bad_line: lines.BadLine) -> Chunk:
        return Chunk((), None, [self._reject(bad_line)], self._name)

    def _reject(self, bad_line: lines.BadLine) -> Reject:
        return Reject(f"the line {bad_line.reason}", bad_line.text.replace("\0", "?"), self._name)

    def _utf8(self, data: bytes) -> bytes:
        if not self._given and encodings.is_utf8(data):
            return data
        decoded = []
        for line in data.splitlines(keepends=True):
            guessed = None if encodings.is_utf8(line) else self._guessed
            decoded.append(line.decode(self._given or guessed or "utf-8", "surrogateescape"))
        # An undecodable byte becomes NUL, which rejects only the events that need its cell.
        return re.sub("[\udc80-\udcff]", "\0", "".join(decoded)).encode()

    def _from_start(self) -> Iterator[bytes]:
        if self._stream is not None:
            offset = self._stream.seek(0, 1)
            self._stream.seek(self._start_bytes)
            for block in lines.blocks(self._stream.read, self.framing, False):
                if isinstance(block, bytes):
                    yield self._utf8(block)
            self._stream.seek(offset)


def _absent_columns_warning(columns: Sequence[str], used: Iterable[str]) -> str | None:
    """Names the fields that the file lacks, since a misspelt field silently reads as null."""
    if not columns or not (absent := [name for name in used if name not in columns]):
        return None
    return (
        f"has no column {' or '.join(map(repr, absent))}, which the rollups read as null; "
        f"it has {', '.join(map(repr, columns)):.500}"
    )


def _code_page(front: bytes) -> str | None:
    front = front[: lines.whole_lines(front, False) or None]
    try:
        return None if encodings.is_utf8(front) else encodings.code_page([front])
    except DataError:
        # A stray byte costs its own event, but an unknown encoding would cost many.
        texts = front.splitlines()
        if sum(not encodings.is_utf8(text) for text in texts) > max(len(texts) / 10, 1):
            raise
        return None
