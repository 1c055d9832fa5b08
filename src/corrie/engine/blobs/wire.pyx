"""The primitives of the blob format, read from a stream and written to one.

No count in a blob is trusted: memory is taken as the bytes that it announces really arrive.
"""

cimport cython
from libc.stdint cimport uint8_t, uint64_t
from libc.string cimport memcpy

from corrie.engine.base.memory cimport Buffer

import re
import struct

from corrie.engine.storage.checks import swap_words
from corrie.errors import BlobError, SchemaError


cdef enum:
    CHUNK_BYTES = 64 << 10
    TRUSTED_BYTES = 32 << 20
    LONGEST_VAR_BYTES = 9

_MINUS_ONE = 0xFFFFFFFF
_TOO_SOON = "it ends too soon"
_ASTRAL = re.compile("[\U00010000-\U0010ffff]")


@cython.final
cdef class Source:
    cdef object readinto
    cdef bytes chunk
    cdef Py_ssize_t at

    def __init__(self, readinto):
        self.readinto, self.chunk = readinto, b""

    def take(self, Py_ssize_t size):
        """A few bytes. For many, use `buffer`."""
        return (<const char*>self.advance(size))[:size]

    def skip(self, bytes expected):
        """Takes these bytes if they are next."""
        is_next = self.fill(len(expected)) and self.chunk.startswith(expected, self.at)
        self.at += is_next * len(expected)
        return is_next

    def integer(self, Py_ssize_t size, *, is_signed=True):
        return int.from_bytes(self.take(size), signed=is_signed)

    cpdef var(self):
        cdef uint64_t number = 0
        cdef uint8_t byte
        for _ in range(LONGEST_VAR_BYTES):
            byte = self.advance(1)[0]
            number = number << 7 | byte & 0x7F
            if byte < 0x80:
                return number
        raise BlobError("a number runs on for more than nine bytes")

    def last_index(self):
        """A largest ordinal or slot, which is -1 if there is none."""
        number = self.var()
        return -1 if number == _MINUS_ONE else number

    def text(self):
        cdef const uint8_t* length = self.advance(2)
        raw = self.take(length[0] << 8 | length[1])
        if raw.isascii():
            return raw.decode()
        try:
            units = raw.replace(b"\xc0\x80", b"\0").decode("utf-8", "surrogatepass")
        except UnicodeDecodeError:
            raise BlobError(f"the name or tag {raw[:40]!r} is not text") from None
        return units.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "surrogatepass")

    cpdef Buffer buffer(self, size):
        cdef Buffer buffer = Buffer(min(size, TRUSTED_BYTES))
        cdef size_t filled = min(buffer.size, <size_t>(len(self.chunk) - self.at))
        memcpy(buffer.data, self.advance(filled), filled)
        while filled < size:
            if filled == buffer.size:
                buffer.grow(min(size, 4 * filled))
            with memoryview(buffer) as whole, whole[filled:] as rest:
                if not (count := self.readinto(rest)):
                    raise BlobError(_TOO_SOON)
            filled += count
        return buffer

    def run(self):
        return self.buffer(self.var())

    def words(self, count=None):
        words = self.buffer(8 * (self.var() if count is None else count))
        swap_words(words)
        return words

    cdef const uint8_t* advance(self, Py_ssize_t size) except NULL:
        """The next bytes, which stay where they are until the next call."""
        if not self.fill(size):
            raise BlobError(_TOO_SOON)
        self.at += size
        return <const uint8_t*>self.chunk + self.at - size

    cdef bint fill(self, Py_ssize_t size) except -1:
        """Buffers that many bytes, if the stream has them."""
        while self.at + size > len(self.chunk):
            more = memoryview(bytearray(CHUNK_BYTES))
            if not (count := self.readinto(more)):
                return False
            self.chunk, self.at = b"".join([self.chunk[self.at:], more[:count]]), 0
        return True


@cython.final
cdef class Sink:
    """Gathers small writes. Call `flush` at the end."""

    cdef object write
    cdef bytearray pending

    def __init__(self, write):
        self.write, self.pending = write, bytearray()

    cpdef put(self, content):
        view = memoryview(content)
        if len(view) < CHUNK_BYTES:
            self.pending += view
        else:
            self.flush()
            self.write(view)

    def run(self, content):
        self.put(var(len(memoryview(content))))
        self.put(content)

    def words(self, Buffer words, *, counted=True):
        """Uses `words` up: they are left in the blob's byte order."""
        if counted:
            self.put(var(words.size // 8))
        swap_words(words)
        self.put(words)

    def flush(self):
        pending, self.pending = self.pending, bytearray()
        self.write(memoryview(pending))


cpdef bytes var(number):
    cdef uint64_t rest = _MINUS_ONE if number == -1 else number
    cdef uint8_t[10] groups
    cdef int start = 9
    groups[start] = rest & 0x7F
    while rest >= 0x80:
        rest >>= 7
        start -= 1
        groups[start] = rest & 0x7F | 0x80
    return (<char*>groups)[start:10]


def text(value):
    """Java's modified UTF-8, in which names and tags are written."""
    units = value if value.isascii() else _ASTRAL.sub(_as_surrogates, value)
    raw = units.encode("utf-8", "surrogatepass").replace(b"\0", b"\xc0\x80")
    if len(raw) > 0xFFFF:
        raise SchemaError(
            f"the name or tag {value[:40]!r}... has {len(raw)} bytes; a blob allows 65,535"
        )
    return struct.pack(">H", len(raw)) + raw


def _as_surrogates(match):
    high, low = divmod(ord(match[0]) - 0x10000, 0x400)
    return chr(0xD800 + high) + chr(0xDC00 + low)
