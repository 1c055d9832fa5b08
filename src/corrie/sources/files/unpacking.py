"""Decompressing a file or a zip archive, and decoding text to UTF-8.

A compression is recognised by the first bytes. The result is a seekable stream. A truncated file is
an error, and is never read as a shorter file.
"""

from __future__ import annotations

import bz2
import codecs
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO, Any

import zstandard

from corrie.errors import DataError, SourceError
from corrie.sources.files.lines import MAX_FRONT_BYTES

_READ_BYTES = 1 << 20
_FRONT_BYTES = 64 << 10
_FRONT_LINES = 8
_ZSTD_READ_BYTES = 2 << 10
"""Small, since each byte may unpack to 32,768, all in one piece."""
_FREE_BYTES = 256 << 20
_MOST_GROWTH = 500


class FileError(SourceError):
    """Its message already names the file."""


class CutShort(FileError):
    """A compressed file ends too soon, perhaps because it is still being written."""


class _Derived(io.RawIOBase):
    """Bytes that are made from a file's, in order. To seek back is to start again."""

    def __init__(self, make: Callable[[IO[bytes]], Iterator[bytes]], file: IO[bytes]) -> None:
        self._make, self._file = make, file
        self._rewind()

    def _rewind(self) -> None:
        self._file.seek(0)
        self._pieces, self._ready, self._offset = self._make(self._file), io.BytesIO(), 0

    def read(self, size: int = -1) -> bytes:
        data = self._ready.read(size)
        while len(data) < size and (piece := next(self._pieces, None)) is not None:
            self._ready = io.BytesIO(piece)
            data += self._ready.read(size - len(data))
        self._offset += len(data)
        return data

    def seek(self, offset: int, whence: int = 0) -> int:
        offset += self._offset if whence == io.SEEK_CUR else 0
        if offset < self._offset:
            self._rewind()
        while self._offset < offset and self.read(min(offset - self._offset, _READ_BYTES)):
            pass
        return self._offset


def check_growth(packed_bytes: int, unpacked_bytes: int) -> None:
    """For what is unpacked to a temporary file or into memory, where a tiny file could fill it."""
    if unpacked_bytes > max(_FREE_BYTES, _MOST_GROWTH * packed_bytes):
        raise DataError(
            f"it unpacks to over {_FREE_BYTES >> 20} MiB and over {_MOST_GROWTH} times its size, "
            "which is the limit; if that is meant, unpack it first, or save a workbook as CSV"
        )


def _zstd_pieces(file: IO[bytes]) -> Iterator[bytes]:
    """zstandard's own reader takes a file that is cut short for a whole one."""
    frame = zstandard.ZstdDecompressor().decompressobj()
    while packed := (frame.eof and frame.unused_data) or file.read(_ZSTD_READ_BYTES):
        if frame.eof:
            frame = zstandard.ZstdDecompressor().decompressobj()
        yield frame.decompress(packed)
    if not frame.eof:
        raise EOFError("it ends inside a frame")


def _unzipped(file: IO[bytes]) -> IO[bytes]:
    archive = zipfile.ZipFile(file)
    names = [name for name in archive.namelist() if not name.startswith("__MACOSX/")]
    if "[Content_Types].xml" in names or "mimetype" in names:  # A workbook.
        return file
    names = [name for name in names if not name.endswith("/")]
    if len(names) != 1:
        raise DataError(f"it is a zip archive of {len(names)} files; unpack it")
    if (member := archive.getinfo(names[0])).compress_type > zipfile.ZIP_DEFLATED:
        # With bzip2 and LZMA, zipfile puts no bound on what one read unpacks.
        check_growth(member.compress_size, member.file_size)
    try:
        return archive.open(names[0])
    except RuntimeError as error:  # It has a password, or a rare compression.
        raise DataError(f"{error}; unpack it") from error


_UNPACKERS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"\x28\xb5\x2f\xfd": partial(_Derived, _zstd_pieces),
    b"\xfd7zXZ\x00": lzma.open,
    b"PK\x03\x04": _unzipped,
    **{b"BZh%d1AY&SY" % level: bz2.open for level in range(1, 10)},
}


def is_packed(front: bytes) -> bool:
    return front.startswith(tuple(_UNPACKERS))


def front_of(stream: IO[bytes], size_bytes: int = _FRONT_BYTES) -> bytes:
    stream.seek(0)
    front = stream.read(size_bytes)
    stream.seek(0)
    return front


def first_lines(stream: IO[bytes]) -> bytes:
    """A front that holds a header and some rows, even if they are long. The last may be cut."""
    size_bytes = _FRONT_BYTES
    while len(front := front_of(stream, size_bytes)) == size_bytes < MAX_FRONT_BYTES:
        if len(front.splitlines()) > _FRONT_LINES:
            break
        size_bytes *= 4
    return front


def unpacked(file: IO[bytes]) -> IO[bytes]:
    """The file itself, if it is not packed."""
    front = front_of(file, 16)
    unpack = next((it for magic, it in _UNPACKERS.items() if front.startswith(magic)), None)
    stream: IO[bytes] = file if unpack is None else unpack(file)
    stream.seek(0)
    return stream


def as_utf8(stream: IO[bytes], encoding: str, is_complete: bool = True) -> IO[bytes]:
    """Unless the stream `is_complete`, half a character at its end is left for later."""

    def pieces(stream: IO[bytes]) -> Iterator[bytes]:
        decoder = codecs.getincrementaldecoder(encoding)()
        try:
            while data := stream.read(_READ_BYTES):
                yield decoder.decode(data).encode()
            yield decoder.decode(b"", is_complete).encode()
        except UnicodeError as error:
            raise DataError(f"it is cut short, or is not {encoding} ({error})") from error

    derived: Any = _Derived(pieces, stream)
    return derived  # type: ignore[no-any-return]


@contextmanager
def error_context(name: str) -> Iterator[None]:
    """Makes each failure to read a `DataError` that names the file, once."""
    front = f"cannot read {name}"
    try:
        yield
    except EOFError as error:
        raise CutShort(f"{front} to its end: it is cut short") from error
    except (zlib.error, lzma.LZMAError, zstandard.ZstdError, zipfile.BadZipFile) as error:
        raise FileError(f"{front}: it is cut short or damaged ({error})") from error
    except OSError as error:
        raise FileError(f"{front}: {error.strerror or error}") from error
    except Exception as error:
        is_arrows = type(error).__module__.startswith("pyarrow")  # Asked without importing it.
        is_bad_input = is_arrows or isinstance(error, DataError | UnicodeError | RecursionError)
        if not is_bad_input or isinstance(error, FileError):
            raise
        raise FileError(f"{front}: {error}") from error
