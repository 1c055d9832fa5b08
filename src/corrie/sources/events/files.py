"""Reads a file of events as chunks, each with the position that it advances to.

A file of lines can be read while it grows. Any other format is read only when complete: such a file
is identified by the hash of all its bytes, and its position is a count of rows.
"""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import IO, TypeAlias

import xxhash

from corrie.engine.base.working_ahead import map_ahead
from corrie.sources.events.lines import EventLines, Reading
from corrie.sources.events.positions import Cursor, Positions
from corrie.sources.files import lines
from corrie.sources.files.encodings import wide_encoding
from corrie.sources.files.formats import WHOLE_FORMATS, format_of
from corrie.sources.files.unpacking import as_utf8, error_context, first_lines, front_of, unpacked
from corrie.stream.model.partials import Advance, Chunk
from corrie.stream.reporting import logger

_Block: TypeAlias = bytes | lines.Overlong
_NEAR_BYTES = 4096


class EventFile:
    """An open file, which may be renamed, and may grow or be emptied, between calls of `chunks`."""

    def __init__(self, name: str, positions: Positions, reading: Reading) -> None:
        self.name, self._positions, self._reading = name, positions, reading
        with error_context(name):
            # It is unbuffered, because a buffer would hide that the file was rewritten.
            self.file = open(name, "rb", buffering=0)  # noqa: SIM115
        self._cursor: Cursor | None = None
        self.was_known = False

    def close(self) -> None:
        self.file.close()

    @property
    def share(self) -> float:
        """The fraction of the file that has been read."""
        return self.file.tell() / max(os.fstat(self.file.fileno()).st_size, 1)

    def chunks(self, is_complete: bool) -> Iterator[Chunk]:
        """Yields what is not counted yet. Add each chunk to the pipeline before taking the next."""
        with error_context(self.name):
            stream = unpacked(self.file)
            is_complete = is_complete or stream is not self.file
            if encoding := wide_encoding(front_of(stream, 400)):
                stream = as_utf8(stream, encoding, is_complete)
            front = first_lines(stream)
            if format_of(self.name, front, self._reading.options) in WHOLE_FORMATS:
                yield from self._document_chunks()
            elif front.strip() and (
                is_complete or lines.whole_lines(front.lstrip(), False) or front[9999:]
            ):
                events = EventLines(self.name, front, self._reading, stream, bool(encoding))
                yield from self._line_chunks(stream, events, is_complete)

    def _line_chunks(
        self, stream: IO[bytes], events: EventLines, is_complete: bool
    ) -> Iterator[Chunk]:
        cursor = self._cursor
        if (
            cursor is None
            or not self._positions.is_current(cursor)
            or not _is_unchanged(stream, cursor)
        ):
            stream.seek(0)
            cursor = self._cursor = self._positions.find(stream)
        self.was_known = cursor is None or cursor.offset > 0
        if cursor is None:
            logger.info("%s is a shorter copy of a file that was already counted", self.name)
            return
        stream.seek(cursor.offset)
        is_first = True
        read = self._read_lines if stream is self.file else stream.read
        blocks = _with_offsets(lines.blocks(read, events.framing, is_complete), cursor.offset)
        for block, parsed in map_ahead(partial(_parsed, events), blocks):
            if parsed is not None:
                data, chunk = lines.data_of(block), parsed()
            else:
                # A position may not lie inside a record, so this moves a copy of the cursor until
                # the record ends.
                cursor = replace(cursor, hash=cursor.hash.copy())
                cursor.consume(lines.data_of(block))
                continue
            self._cursor = cursor
            yield replace(chunk, advance=self._positions.advance(cursor, data, is_first))
            is_first = False

    def _read_lines(self, size: int) -> bytes:
        """Stops at a line's end if one is near, so that the block need not be cut and copied."""
        start = max(size - _NEAR_BYTES, 0)
        last = os.pread(self.file.fileno(), size - start, self.file.tell() + start)
        return self.file.read(start + last.rindex(b"\n") + 1 if b"\n" in last else size)

    def _document_chunks(self) -> Iterator[Chunk]:
        # This import is late because it loads pyarrow, which is slow.
        from corrie.sources.files.opening import open_files
        from corrie.sources.files.table import FileTable

        digest = xxhash.xxh3_128()
        self.file.seek(0)
        while data := self.file.read(lines.BLOCK_BYTES):
            digest.update(data)
        source, current = f"whole:{digest.hexdigest()}", self._positions.current
        self.was_known = source in current
        taken, passed = json.loads(current[source])["rows"] if self.was_known else 0, 0
        options, uses, _ = self._reading
        names = dict.fromkeys(name for path in uses for name in (path, path.partition(".")[0]))
        decimals = [name for name, use in uses.items() if use == "decimal"]
        with open_files([self.name], options) as files:
            for batch in FileTable(files, options, text=decimals, only=names or None).read():
                start, passed = max(taken - passed, 0), passed + batch.num_rows
                if passed > taken:
                    end = json.dumps({"version": 1, "rows": passed})
                    advance, current[source] = Advance(source, current.get(source), end), end
                    yield Chunk(batch.slice(start), advance, origin=self.name)


def _with_offsets(blocks: Iterator[_Block], offset: int) -> Iterator[tuple[_Block, int]]:
    for block in blocks:
        yield block, offset
        offset += len(lines.data_of(block))


def _parsed(
    events: EventLines, placed: tuple[_Block, int]
) -> tuple[_Block, Callable[[], Chunk] | None]:
    block, offset = placed
    if isinstance(block, bytes):
        return block, events.parse(block, offset)
    return block, None if block.bad_line is None else partial(events.rejected, block.bad_line)


def _is_unchanged(stream: IO[bytes], cursor: Cursor) -> bool:
    stream.seek(0)
    if stream.read(len(cursor.head)) != cursor.head:
        return False
    stream.seek(cursor.offset - len(cursor.tail))
    return cursor.offset > 0 and stream.read(len(cursor.tail)) == cursor.tail
