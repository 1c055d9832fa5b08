"""Where a producer's large buffers spill to, and from what size on."""

from __future__ import annotations

import os
import tempfile
from contextlib import suppress
from pathlib import Path

from corrie.engine.base.resources import Resources

ALLOWANCE_BYTES = 256 << 20
SCATTERED_SHARE = 0.25
"""Of the machine's or the container's memory. Hash tables stay private up to that."""

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def producer_resources(threads: int | None, staging: object) -> Resources:
    folder = _folder(staging)
    return Resources(threads, folder, ALLOWANCE_BYTES, int(SCATTERED_SHARE * _memory_bytes()))


def _folder(staging: object) -> str | None:
    if staging is None:
        with suppress(OSError):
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
