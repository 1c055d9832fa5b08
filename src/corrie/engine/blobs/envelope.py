"""What lies around a blob's content: compression outside, and a checksum behind.

The trailer is a mark and the XXH3 of every byte before it, taken before compression. Java never
reads that far. A blob that ends in the mark is always checked; a header tag says that one is due,
so that cutting the trailer off does not pass either. Java copies tags into blobs of its own, so the
tag names the blob that it is meant for.

A blob that has lost both the tag and the trailer would pass for one of Java's. One fault can do
that in two ways. Compression makes the two share bytes, so gzip and zstd add checksums of their
own. And zeros from within the header to the end read as a blob without records, which
`check_not_blank` refuses.
"""

from __future__ import annotations

import io
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, Protocol

import xxhash

from corrie.engine.blobs.header import BlobKind, Header
from corrie.engine.blobs.wire import Sink, Source
from corrie.errors import BlobError, UsageError

CHECKSUM_TAG = "corrie.checksum"
COMPRESSIONS = ("gzip", "zstd")

FREE_BYTES = 64 << 20
MAX_RATIO = 2000
"""A compressed blob may unpack to `FREE_BYTES`, plus this many bytes for each byte of its own."""

_DELTAS = (BlobKind.DELTA, BlobKind.REVERSE_DELTA)
_MARK = b"corrie\x00\x01"
_TRAILER_BYTES = len(_MARK) + 8
_STEP_BYTES = 1 << 20  # Hashed while it is still in the processor's cache.


class Readable(Protocol):
    def readinto(self, buffer: Any, /) -> int | None: ...


class Writable(Protocol):
    def write(self, content: Any, /) -> object: ...


def checksum_tag(kind: BlobKind, header: Header) -> str:
    return f"xxh3 {kind} {header.origin_tag} {header.destination_tag}"


def expects_checksum(kind: BlobKind, header: Header) -> bool:
    """A delta and a reverse delta are read alike, so a reader may take one for the other."""
    kinds = _DELTAS if kind in _DELTAS else (kind,)
    return any(header.tags.get(CHECKSUM_TAG) == checksum_tag(it, header) for it in kinds)


def check_not_blank(after_header: Source) -> None:
    """One zero is a sound blob without records, so this looks for a zeroed trailer as well."""
    if after_header.skip(bytes(1 + _TRAILER_BYTES)):
        raise BlobError("only zeros follow its header, so a part of it was lost")


class Unwrapper:
    """Reads a blob's content, unpacked, and hashes it on the way."""

    def __init__(self, stream: Readable) -> None:
        self._packed = _Counted(stream)
        self._content, self._damage = _unpacker(self._packed)
        self._content_bytes = 0
        self._hash = xxhash.xxh3_64()
        self._tail = b""

    def readinto(self, into: memoryview) -> int:
        try:
            with into[:_STEP_BYTES] as step:
                count = self._content.readinto(step) or 0
        except self._damage as error:
            raise BlobError(f"it does not unpack: {error}") from None
        self._content_bytes += count
        if self._content_bytes > FREE_BYTES + MAX_RATIO * self._packed.count:
            raise BlobError(f"it unpacks to more than {MAX_RATIO:,} times its size")
        # The last bytes so far are held back from the hash, as they may be the trailer.
        cut = max(count - _TRAILER_BYTES, 0)
        if cut:
            self._hash.update(self._tail)
            self._hash.update(into[:cut])
            self._tail = b""
        tail = self._tail + into[cut:count]
        self._hash.update(tail[:-_TRAILER_BYTES])
        self._tail = tail[-_TRAILER_BYTES:]
        return count

    def finish(self, *, is_checksum_due: bool) -> None:
        rest = memoryview(bytearray(4096))
        while self.readinto(rest):
            pass
        if self._tail.startswith(_MARK):
            if self._tail != _MARK + self._hash.digest():
                raise BlobError("its checksum does not match")
        elif is_checksum_due:
            raise BlobError("its checksum is missing, so it was cut short")


@contextmanager
def wrapped(stream: Writable, compression: str | None) -> Iterator[Sink]:
    """A sink for a blob's content. Leaving the block without an error ends the blob."""
    hasher = xxhash.xxh3_64()
    with _packer(stream, compression) as out:

        def write(content: memoryview) -> None:
            for start in range(0, len(content), _STEP_BYTES):
                hasher.update(content[start : start + _STEP_BYTES])
                _write_all(out, content[start : start + _STEP_BYTES])

        sink = Sink(write)
        yield sink
        sink.flush()
        _write_all(out, memoryview(_MARK + hasher.digest()))


def _write_all(stream: Writable, content: memoryview) -> None:
    # A raw stream may take only a part, and says how much.
    while isinstance(count := stream.write(content), int) and count < len(content):
        content = content[count:]


def _packer(stream: Any, compression: str | None) -> AbstractContextManager[Writable]:
    if compression is None:
        return nullcontext(stream)
    if compression == "gzip":
        import gzip

        return gzip.GzipFile("", "wb", compresslevel=6, fileobj=stream, mtime=0)
    if compression == "zstd":
        import zstandard

        return zstandard.ZstdCompressor(write_checksum=True).stream_writer(stream, closefd=False)
    raise UsageError(f"compression is {compression!r}; choose one of {COMPRESSIONS}, or None")


def _unpacker(packed: _Counted) -> tuple[Readable, tuple[type[Exception], ...]]:
    """A reader of the content, and the errors by which it reports damage."""
    if packed.front.startswith(b"\x1f\x8b"):
        import gzip
        import zlib

        return gzip.GzipFile(fileobj=packed), (gzip.BadGzipFile, EOFError, zlib.error)
    if packed.front == b"\x28\xb5\x2f\xfd":
        import zstandard

        reader = zstandard.ZstdDecompressor().stream_reader(
            io.BufferedReader(packed), read_across_frames=True
        )
        return reader, (zstandard.ZstdError,)
    return packed, ()


class _Counted(io.RawIOBase):
    """A stream whose first four bytes have been looked at, and which counts what it gives."""

    def __init__(self, stream: Readable) -> None:
        self._stream = stream
        self.count = 0
        self.front = b""
        while len(self.front) < 4:
            more = bytearray(4 - len(self.front))
            if not (count := stream.readinto(more)):
                break
            self.front += more[:count]

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any, /) -> int:
        front = self.front[self.count : self.count + len(buffer)]
        buffer[: len(front)] = front
        count = len(front) or self._stream.readinto(buffer) or 0
        self.count += count
        return count
