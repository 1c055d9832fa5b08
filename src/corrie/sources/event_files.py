"""Files of events, as chunks that carry their positions.

Lines can be taken as they come. Any other format is taken only whole: such a file is known by the
hash of all its bytes, and its position is a count of rows.
"""

from __future__ import annotations

import bz2
import gzip
import io
import json
import lzma
import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import IO, Any

import xxhash
import zstandard

from corrie.errors import DataError
from corrie.sources.event_lines import MAX_RECORD_BYTES, LineFormat, line_format
from corrie.sources.positions import Place, Positions
from corrie.stream.partials import Advance
from corrie.stream.pipeline import Chunk
from corrie.stream.reporting import logger

CHUNK_BYTES = 1 << 20

_DOCUMENT = re.compile(rb"PAR1|ARROW1|(\xef\xbb\xbf)?\s*(\[\s*[{\]]|\{\s*\n)")


class CutShort(DataError):
    """A compressed file ends too soon, perhaps because it is still being written."""


class _Zstd(io.RawIOBase):
    """zstandard's own reader takes a file that is cut short for a whole one, and cannot rewind."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._rewind()

    def _rewind(self) -> None:
        self._file.seek(0)
        self._frame = zstandard.ZstdDecompressor().decompressobj()
        self._ready, self._offset = io.BytesIO(), 0

    def read(self, size: int = -1) -> bytes:
        data = self._ready.read(size)
        while len(data) < size:
            packed = self._frame.unused_data if self._frame.eof else b""
            if not (packed := packed or self._file.read(16 << 10)):
                if not self._frame.eof:
                    raise EOFError("it ends inside a frame")
                break
            if self._frame.eof:
                self._frame = zstandard.ZstdDecompressor().decompressobj()
            self._ready = io.BytesIO(self._frame.decompress(packed))
            data += self._ready.read(size - len(data))
        self._offset += len(data)
        return data

    def seek(self, offset: int, whence: int = 0) -> int:
        if offset < self._offset:
            self._rewind()
        while self._offset < offset and self.read(min(offset - self._offset, CHUNK_BYTES)):
            pass
        return self._offset


_UNPACKERS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"\x28\xb5\x2f\xfd": _Zstd,
    b"\xfd7zXZ\x00": lzma.open,
    **{b"BZh%d1AY&SY" % level: bz2.open for level in range(1, 10)},
}


def is_lines(front: bytes) -> bool:
    """Whether content that starts so can be read as it arrives."""
    return not front.startswith(tuple(_UNPACKERS)) and not _DOCUMENT.match(front)


def records(
    read: Callable[[int], bytes], lines: LineFormat, is_complete: bool, pending: bytes = b""
) -> Iterator[bytes]:
    """Runs of whole records. Unless the input `is_complete`, half a line waits for its end."""
    while True:
        more = b"" if lines.whole(pending, False) else read(CHUNK_BYTES)
        pending += more
        size = lines.whole(pending, False)
        if not size and len(pending) > MAX_RECORD_BYTES:
            size = len(pending)
        if not size and not more:
            if not is_complete or not pending:
                return
            size = lines.whole(pending, True)
        if size:
            yield pending[:size]
            pending = pending[size:]


class EventFile:
    """An open file, which may be renamed, and may grow or be emptied, between calls of `chunks`."""

    def __init__(self, name: str, positions: Positions, nulls: Sequence[str] = ()) -> None:
        self.name, self._positions, self._nulls = name, positions, nulls
        with blaming(name):
            # Unbuffered, since a buffer would hide that the file was written anew.
            self.file = open(name, "rb", buffering=0)  # noqa: SIM115
        self._place: Place | None = None
        self.was_known = False

    def close(self) -> None:
        self.file.close()

    def chunks(self, is_complete: bool) -> Iterator[Chunk]:
        """What is new. Each chunk must be handed to the pipeline before the next is asked for."""
        with blaming(self.name):
            self.file.seek(0)
            front = self.file.read(16)
            unpack = next((it for magic, it in _UNPACKERS.items() if front.startswith(magic)), None)
            self.file.seek(0)
            stream = self.file if unpack is None else unpack(self.file)
            front = stream.read(64 << 10)
            if _DOCUMENT.match(front) and not re.search(r"\.(jsonl|ndjson)\b", self.name):
                yield from self._document_chunks()
            elif front.strip() and (
                is_complete or unpack or b"\n" in front.lstrip() or front[9999:]
            ):
                lines = line_format(self.name, front, self._nulls)
                yield from self._line_chunks(stream, lines, is_complete or unpack is not None)

    def _line_chunks(
        self, stream: IO[bytes], lines: LineFormat, is_complete: bool
    ) -> Iterator[Chunk]:
        place = self._place
        if place is None or not self._positions.is_current(place) or not _holds(stream, place):
            stream.seek(0)
            place = self._place = self._positions.find(stream)
        self.was_known = place is None or place.offset > 0
        if place is None:
            logger.info("%s is a shorter copy of a file that was already counted", self.name)
            return
        stream.seek(place.offset)
        for count, data in enumerate(records(stream.read, lines, is_complete)):
            chunk = lines.parse(data, place.offset == 0)
            yield replace(chunk, advance=self._positions.advance(place, data, count == 0))

    def _document_chunks(self) -> Iterator[Chunk]:
        # Imported late, since it imports pyarrow.
        from corrie.sources.files import open_file

        digest = xxhash.xxh3_128()
        self.file.seek(0)
        while data := self.file.read(CHUNK_BYTES):
            digest.update(data)
        source, current = f"whole:{digest.hexdigest()}", self._positions.current
        self.was_known = source in current
        taken, passed = json.loads(current[source])["rows"] if self.was_known else 0, 0
        with open_file(self.name) as file:
            for batch in file.read():
                start, passed = max(taken - passed, 0), passed + batch.num_rows
                if passed > taken:
                    end = json.dumps({"version": 1, "rows": passed})
                    advance, current[source] = Advance(source, current.get(source), end), end
                    yield Chunk(batch.slice(start), advance, origin=self.name)


def _holds(stream: IO[bytes], place: Place) -> bool:
    stream.seek(0)
    if stream.read(len(place.head)) != place.head:
        return False
    stream.seek(place.offset - len(place.tail))
    return place.offset > 0 and stream.read(len(place.tail)) == place.tail


@contextmanager
def blaming(name: str) -> Iterator[None]:
    try:
        yield
    except EOFError as error:
        raise CutShort(f"cannot read {name} to its end: it is cut short") from error
    except (zlib.error, lzma.LZMAError, zstandard.ZstdError) as error:
        raise DataError(f"cannot read {name}: it is damaged ({error})") from error
    except OSError as error:
        raise DataError(f"cannot read {name}: {error.strerror or error}") from error
