"""A producer larger than memory: where its buffers and its waiting input spill to, and when."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from corrie.engine.base.memory import Buffer
from corrie.engine.base.resources import Resources

if TYPE_CHECKING:
    import pyarrow as pa

ALLOWANCE_BYTES = 192 << 20
SCATTERED_SHARE = 0.25
"""Of the machine's or the container's memory. Hash tables stay private up to that."""
BUNDLE_BYTES = 32 << 20

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def producer_resources(threads: int | None, staging: object) -> Resources:
    scattered_bytes = int(SCATTERED_SHARE * _memory_bytes())
    return Resources(threads, _folder(staging), ALLOWANCE_BYTES, scattered_bytes)


def set_aside(batches: Iterable[pa.StructArray], resources: Resources) -> list[pa.StructArray]:
    """Reads all the batches now, and moves them in bundles to buffers, which can spill."""
    moved, bundle, size_bytes = [], [], 0
    for rows in batches:
        bundle.append(rows)
        size_bytes += rows.nbytes
        if size_bytes > BUNDLE_BYTES:
            with resources.in_use():
                moved += _in_buffer(bundle)
            bundle, size_bytes = [], 0
    return moved + bundle


def _in_buffer(batches: list[pa.StructArray]) -> list[pa.StructArray]:
    import pyarrow as pa

    stream = pa.BufferOutputStream()
    with pa.ipc.new_stream(stream, pa.schema(list(batches[0].type))) as writer:
        for rows in batches:
            writer.write_batch(pa.RecordBatch.from_struct_array(rows))
    copy = pa.py_buffer(Buffer.copy_of(stream.getvalue()))
    return [batch.to_struct_array() for batch in pa.ipc.open_stream(copy)]


def _folder(staging: object) -> str | None:
    if staging is None:
        with suppress(OSError):  # There is none where every file system is read-only.
            return tempfile.gettempdir()
    if isinstance(staging, str | os.PathLike) and staging != "memory":
        return os.fsdecode(staging)
    return None


def _memory_bytes() -> int:
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_bytes()))
    return min(limits)
