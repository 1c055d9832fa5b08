"""The primitives of the blob format, read from a stream and written to one.

No count in a blob is trusted: memory is taken as the bytes that it announces really arrive.
"""

from __future__ import annotations

import re
import struct
from collections.abc import Callable

from corrie.engine.base.memory import Buffer
from corrie.engine.storage.checks import swap_words
from corrie.errors import BlobError, SchemaError

_CHUNK_BYTES = 64 << 10
_TRUSTED_BYTES = 32 << 20
_MINUS_ONE = 0xFFFFFFFF
_TOO_SOON = "it ends too soon"
_ASTRAL = re.compile("[\U00010000-\U0010ffff]")


class Source:
    def __init__(self, readinto: Callable[[memoryview], int]) -> None:
        self._readinto = readinto
        self._chunk = b""
        self._at = 0

    def take(self, size: int) -> bytes:
        """A few bytes. For many, use `buffer`."""
        if self._at + size > len(self._chunk) and not self._fill(size):
            raise BlobError(_TOO_SOON)
        self._at += size
        return self._chunk[self._at - size : self._at]

    def skip(self, expected: bytes) -> bool:
        """Takes these bytes if they are next."""
        is_next = self._fill(len(expected)) and self._chunk.startswith(expected, self._at)
        self._at += is_next * len(expected)
        return is_next

    def integer(self, size: int, *, signed: bool = True) -> int:
        return int.from_bytes(self.take(size), signed=signed)

    def var(self) -> int:
        number = 0
        for _ in range(9):
            byte = self.take(1)[0]
            number = number << 7 | byte & 0x7F
            if byte < 0x80:
                return number
        raise BlobError("a number runs on for more than nine bytes")

    def last_index(self) -> int:
        """A largest ordinal or slot, which is -1 if there is none."""
        number = self.var()
        return -1 if number == _MINUS_ONE else number

    def text(self) -> str:
        raw = self.take(self.integer(2, signed=False))
        if raw.isascii():
            return raw.decode()
        try:
            units = raw.replace(b"\xc0\x80", b"\0").decode("utf-8", "surrogatepass")
        except UnicodeDecodeError:
            raise BlobError(f"the name or tag {raw[:40]!r} is not text") from None
        return units.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "surrogatepass")

    def buffer(self, size: int) -> Buffer:
        buffer = Buffer(min(size, _TRUSTED_BYTES))
        filled = min(size, len(self._chunk) - self._at)
        memoryview(buffer)[:filled] = self.take(filled)
        while filled < size:
            if filled == buffer.size:
                buffer.grow(min(size, 4 * filled))
            with memoryview(buffer) as whole, whole[filled:] as rest:
                if not (count := self._readinto(rest)):
                    raise BlobError(_TOO_SOON)
            filled += count
        return buffer

    def run(self) -> Buffer:
        return self.buffer(self.var())

    def words(self, count: int | None = None) -> Buffer:
        words = self.buffer(8 * (self.var() if count is None else count))
        swap_words(words)
        return words

    def _fill(self, size: int) -> bool:
        """Buffers that many bytes, if the stream has them."""
        while self._at + size > len(self._chunk):
            more = memoryview(bytearray(_CHUNK_BYTES))
            if not (count := self._readinto(more)):
                return False
            self._chunk, self._at = self._chunk[self._at :] + more[:count], 0
        return True


class Sink:
    """Gathers small writes. Call `flush` at the end."""

    def __init__(self, write: Callable[[memoryview], object]) -> None:
        self._write = write
        self._pending = bytearray()

    def put(self, content: bytes | Buffer) -> None:
        view = memoryview(content)
        if len(view) < _CHUNK_BYTES:
            self._pending += view
        else:
            self.flush()
            self._write(view)

    def run(self, content: bytes | Buffer) -> None:
        self.put(var(len(memoryview(content))))
        self.put(content)

    def words(self, words: Buffer, *, counted: bool = True) -> None:
        """Uses `words` up: they are left in the blob's byte order."""
        if counted:
            self.put(var(words.size // 8))
        swap_words(words)
        self.put(words)

    def flush(self) -> None:
        pending, self._pending = self._pending, bytearray()
        self._write(memoryview(pending))


def var(number: int) -> bytes:
    if number == -1:
        number = _MINUS_ONE
    groups = [number & 0x7F]
    while number := number >> 7:
        groups.append(number & 0x7F | 0x80)
    return bytes(reversed(groups))


def text(value: str) -> bytes:
    """Java's modified UTF-8, in which names and tags are written."""
    units = value if value.isascii() else _ASTRAL.sub(_as_surrogates, value)
    raw = units.encode("utf-8", "surrogatepass").replace(b"\0", b"\xc0\x80")
    if len(raw) > 0xFFFF:
        raise SchemaError(
            f"the name or tag {value[:40]!r}... has {len(raw)} bytes; a blob allows 65,535"
        )
    return struct.pack(">H", len(raw)) + raw


def _as_surrogates(match: re.Match[str]) -> str:
    high, low = divmod(ord(match[0]) - 0x10000, 0x400)
    return chr(0xD800 + high) + chr(0xDC00 + low)
