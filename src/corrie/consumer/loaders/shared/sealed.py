"""Files that never change once they have their name, and that say what they are.

A seal at the end holds a hash of the name, the size, a serial and a checksum. Mapping a file checks
only the first two. Nothing is synced: only a restart of the host can tear a file that has its name,
and the first process to use a folder checks every checksum in it.
"""

from __future__ import annotations

import os
import struct
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import xxhash

from corrie.engine.base.memory import Buffer
from corrie.errors import BlobError
from corrie.runtime import env

PARTIAL = ".partial"

_SEAL = struct.Struct("<QQQQ")
_STEP_BYTES = 4 << 20
_BUFFER_BYTES = 64 << 10


class Sealed(NamedTuple):
    content: memoryview
    serial: int
    checksum: int

    @property
    def is_whole(self) -> bool:
        steps = range(0, len(self.content), _STEP_BYTES)
        hasher = xxhash.xxh3_64(seed=self.serial)
        for start in steps:
            hasher.update(self.content[start : start + _STEP_BYTES])
        return hasher.intdigest() == self.checksum


def write(path: str, pieces: Iterable[bytes | memoryview], serial: int = 0) -> os.stat_result:
    partial = f"{path}.{env.random_bytes(4).hex()}{PARTIAL}"
    try:
        write_aside(partial, path, pieces, serial)
        # Inodes are reused and the file system's clock is coarse, so watchers need a finer time.
        os.utime(partial, ns=(int(env.time() * 1e9),) * 2)
        written = os.stat(partial)
        os.replace(partial, path)
    except BaseException:
        with suppress(OSError):
            os.unlink(partial)
        raise
    return written


def write_aside(aside: str, path: str, pieces: Iterable[bytes | memoryview], serial: int) -> None:
    """Writes a file that is to be renamed to `path`.

    It uses `write` calls, since a full disk under a mapping would be a bus error.
    """
    hasher = xxhash.xxh3_64(seed=serial)
    with open(aside, "xb", buffering=_BUFFER_BYTES) as file:
        for piece in pieces:
            for start in range(0, len(piece), _STEP_BYTES):
                hasher.update(piece[start : start + _STEP_BYTES])
                file.write(piece[start : start + _STEP_BYTES])
        file.write(_SEAL.pack(_name_hash(path), file.tell(), serial, hasher.intdigest()))


def open_sealed(path: str) -> Sealed:
    with open(path, "rb", buffering=0) as file:
        size = os.fstat(file.fileno()).st_size
        if size < _SEAL.size:
            raise BlobError(f"{path} is cut short")
        whole = memoryview(Buffer.map_file(file.fileno(), size))
    name_hash, content_size, serial, checksum = _SEAL.unpack(whole[-_SEAL.size :])
    if (name_hash, content_size) != (_name_hash(path), size - _SEAL.size):
        raise BlobError(f"{path} is cut short, or is another file")
    return Sealed(whole[:content_size], serial, checksum)


def _name_hash(path: str) -> int:
    return xxhash.xxh3_64_intdigest(os.fsencode("/".join(path.rsplit("/", 2)[-2:])))
