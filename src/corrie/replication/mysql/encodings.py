"""Two encodings that occur in several parts of the binlog."""

from __future__ import annotations

import zlib

_PACKED_BYTES = {252: 2, 253: 3, 254: 8}
_IS_RAW = 8


def packed_at(data: bytes, at: int) -> tuple[int, int]:
    """A number whose first byte says how long it is, and where it ends."""
    if (size_bytes := _PACKED_BYTES.get(data[at])) is None:
        return data[at], at + 1
    end = at + 1 + size_bytes
    return int.from_bytes(data[at + 1 : end], "little"), end


def inflated(data: bytes) -> bytes:
    """MariaDB's compression. The first byte says how, and how long the length after it is."""
    if not data or not data[0]:
        return data[1:]
    window_bits = -zlib.MAX_WBITS if data[0] & _IS_RAW else zlib.MAX_WBITS
    return zlib.decompress(data[1 + (data[0] & 7) :], window_bits)
