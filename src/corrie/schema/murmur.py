"""MurmurHash3 (x86, 32 bits) with Hollow's seed. Only schemas are hashed with this slow copy."""

from __future__ import annotations

import struct

_SEED = 0xEAB524B9
_MASK = 0xFFFFFFFF


def murmur3(data: bytes) -> int:
    """The hash as Java gives it: a signed 32-bit number."""
    whole_bytes = len(data) & ~3
    h = _SEED
    for (block,) in struct.iter_unpack("<I", data[:whole_bytes]):
        h = (_rotate(h ^ _scramble(block), 13) * 5 + 0xE6546B64) & _MASK
    h ^= _scramble(int.from_bytes(data[whole_bytes:], "little")) ^ len(data)
    h = ((h ^ h >> 16) * 0x85EBCA6B) & _MASK
    h = ((h ^ h >> 13) * 0xC2B2AE35) & _MASK
    h ^= h >> 16
    return h - (1 << 32) if h >> 31 else h


def _scramble(block: int) -> int:
    return (_rotate((block * 0xCC9E2D51) & _MASK, 15) * 0x1B873593) & _MASK


def _rotate(word: int, bits: int) -> int:
    return (word << bits | word >> (32 - bits)) & _MASK
