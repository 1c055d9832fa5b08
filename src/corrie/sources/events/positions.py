"""Which bytes of a text file are already counted. A file is identified by content, not by name.

A position is a list of *marks*, each an offset and the hash of all bytes before it. The last mark
is how far the file was read. The others are where it ended earlier, in case an older copy turns up.
A file that matches the last mark continues the same source. One that differs after an earlier mark
starts a new source there.

A file that ends between two marks is compared by its *trail*: a list of short hashes of its first
bytes, with one more each time that their number has grown by an eighth.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import IO

import xxhash

from corrie.errors import DataError
from corrie.runtime import env
from corrie.stream.model.partials import Advance

_VERSION = 1
_PREFIX = "text:"
_HEAD_BYTES = 4096
_KEPT_MARKS = 64
_READ_BYTES = 1 << 20


@dataclass
class Cursor:
    """How far one file has been read."""

    source: str = field(default_factory=lambda: _PREFIX + env.random_bytes(16).hex())
    position: str | None = None
    marks: list[tuple[int, str]] = field(default_factory=list)
    offset: int = 0
    hash: xxhash.xxh3_128 = field(default_factory=xxhash.xxh3_128)
    head: bytes = b""
    tail: bytes = b""
    """The first and the last bytes that were read, which show whether the file was rewritten."""
    trail: str = ""
    trail_offset: int = _HEAD_BYTES
    """The offset at which the trail gets its next hash."""

    def consume(self, data: bytes) -> None:
        view, start = memoryview(data), 0
        while (end := self.trail_offset - self.offset) <= len(data):
            self.hash.update(view[start:end])
            self.trail += self.hash.hexdigest()[:8]
            start, self.trail_offset = end, self.trail_offset * 9 // 8
        self.hash.update(view[start:])
        self.offset += len(data)
        self.head += data[: _HEAD_BYTES - len(self.head)]
        self.tail = (self.tail + data[-_HEAD_BYTES:])[-_HEAD_BYTES:]

    def copy(self) -> Cursor:
        return replace(self, source=Cursor().source, position=None, marks=[], hash=self.hash.copy())


class Positions:
    """The positions of all sources, including the advances that are not saved yet."""

    def __init__(self, saved: Mapping[str, str]) -> None:
        self.current = dict(saved)
        self._parsed: dict[str, tuple[str | None, list[tuple[int, str]]]] = {}
        self._trails: dict[str, str] = {}
        for source, position in saved.items():
            if source.startswith(_PREFIX):
                found = json.loads(position)
                if found["version"] != _VERSION:
                    raise DataError("the files' positions were saved by a newer corrie; upgrade")
                self._parsed[source] = found["head"], [tuple(it) for it in found["marks"]]
                self._trails[source] = found["trail"]

    def find(self, stream: IO[bytes]) -> Cursor | None:
        """Finds where to resume. Returns `None` for an older, shorter copy of a known file."""
        head = stream.read(_HEAD_BYTES)
        digest, waiting = _head_digest(head), dict[int, list[tuple[str, str]]]()
        longer = {source for source, it in self._parsed.items() if digest and it[0] == digest}
        for source, (_, marks) in self._parsed.items():
            for offset, expected in marks:
                if source in longer or offset <= len(head):
                    waiting.setdefault(offset, []).append((source, expected))
        stream.seek(0)
        best, scan = Cursor(), Cursor()
        for offset in sorted(waiting):
            while scan.offset < offset:
                if not (data := stream.read(min(offset - scan.offset, _READ_BYTES))):
                    is_copy = any(
                        self._parsed[source][1][-1][0] > scan.offset
                        and self._trails[source].startswith(scan.trail)
                        for source in longer
                    )
                    return None if is_copy and best.position is None else best
                scan.consume(data)
            for source, expected in waiting[offset]:
                if expected != scan.hash.hexdigest():
                    longer.discard(source)
                elif best.offset < offset or best.position is None:
                    best, marks = scan.copy(), self._parsed[source][1]
                    if offset == marks[-1][0]:
                        best.source, best.position = source, self.current[source]
                        best.marks = marks
        return best

    def is_current(self, cursor: Cursor) -> bool:
        """Returns False once a copy of the file has been read further."""
        return self.current.get(cursor.source) == cursor.position

    def advance(self, cursor: Cursor, data: bytes, keep_last_mark: bool) -> Advance:
        cursor.consume(data)
        earlier = cursor.marks if keep_last_mark else cursor.marks[:-1]
        cursor.marks = [*earlier[1 - _KEPT_MARKS :], (cursor.offset, cursor.hash.hexdigest())]
        head, start = _head_digest(cursor.head), cursor.position
        cursor.position = json.dumps(
            {"version": _VERSION, "head": head, "marks": cursor.marks, "trail": cursor.trail}
        )
        self._trails[cursor.source] = cursor.trail
        self._parsed[cursor.source] = head, cursor.marks
        self.current[cursor.source] = cursor.position
        return Advance(cursor.source, start, cursor.position)


def _head_digest(head: bytes) -> str | None:
    return xxhash.xxh3_128_hexdigest(head) if len(head) == _HEAD_BYTES else None
