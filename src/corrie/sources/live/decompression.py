"""Decompresses a request's body, and keeps it within its size limit."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterator
from typing import Any

import zstandard

from corrie.errors import DataError

ENCODINGS = ("gzip", "x-gzip", "deflate", "zstd", "identity")

_ZLIB_STEP = 4096
_ZSTD_STEP = 256
"""These many bytes of input expand to at most 4 MiB with zlib, and 8 MiB with zstd."""


class TooLarge(DataError):
    """A body is over the limit, either as it was sent or once it is decoded."""


def most_events(limit: int) -> int:
    """The count of events is limited too, because a tiny event costs as much work as any other."""
    return limit // 8


def check_count(events: int, limit: int) -> None:
    if events > most_events(limit):
        raise TooLarge(f"the body has over {most_events(limit):,} events")


def decompressed(body: bytes, encoding: str, limit: int) -> bytes:
    if encoding == "identity":
        return body
    pieces, size_bytes = [], 0
    try:
        for piece in _pieces(memoryview(body), *_decoding(body, encoding)):
            size_bytes += len(piece)
            if size_bytes > limit:
                raise TooLarge(f"decompressed, the body is over {limit:,} bytes")
            pieces.append(piece)
    except (zlib.error, zstandard.ZstdError, EOFError) as error:
        raise DataError(f"the body is not {encoding}, as Content-Encoding says: {error}") from error
    return b"".join(pieces)


def _decoding(body: bytes, encoding: str) -> tuple[Callable[[], Any], int]:
    if encoding == "zstd":
        return zstandard.ZstdDecompressor().decompressobj, _ZSTD_STEP
    bits = zlib.MAX_WBITS + 16
    if encoding == "deflate":
        # Some clients leave out zlib's header.
        has_header = int.from_bytes(body[:2]) % 31 == 0 and body[:1] and body[0] & 15 == 8
        bits = zlib.MAX_WBITS if has_header else -zlib.MAX_WBITS
    return lambda: zlib.decompressobj(bits), _ZLIB_STEP


def _pieces(body: memoryview, new_decoder: Callable[[], Any], step: int) -> Iterator[bytes]:
    """Yields the output of every gzip member or zstd frame, as a body may have several."""
    offset = 0
    while offset < len(body):
        decoder = new_decoder()
        while not decoder.eof:
            if not (some := body[offset : offset + step]):
                raise EOFError("it is cut short")
            if piece := decoder.decompress(some):
                yield piece
            offset += len(some)
        offset -= len(decoder.unused_data)
