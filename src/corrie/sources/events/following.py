"""Following files as they grow, appear and are rotated.

A file stays open, so the lines that it gets just before or after a rename are still read. Nothing
depends on its name: each one that is new, or has been rewritten, is matched by its content.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from corrie.errors import DataError
from corrie.runtime import env
from corrie.sources.events.files import EventFile
from corrie.sources.events.lines import Reading
from corrie.sources.events.positions import Positions
from corrie.sources.files.formats import matches
from corrie.sources.files.unpacking import CutShort
from corrie.stream.model.partials import Chunk
from corrie.stream.reporting import Warnings

_POLL_SECONDS = 0.2
_LINGER_SECONDS = 30
"""How long a file stays open without a change. One that still has a matching name is reopened."""
_MOST_OPEN = 256


@dataclass
class _Watched:
    file: EventFile | None = None
    seen: tuple[int, int] | None = None
    changed_at: float = 0.0


def follow(
    patterns: Sequence[str], positions: Positions, reading: Reading, stop: threading.Event
) -> Iterator[Chunk | None]:
    """Yields `None` after each poll, so that the caller can act while the files are idle."""
    watched: dict[tuple[int, int], _Watched] = {}
    warnings = Warnings()
    try:
        while not stop.is_set():
            named = _named_files(patterns)
            for identity in [*watched, *(it for it in named if it not in watched)]:
                entry, name = watched.setdefault(identity, _Watched()), named.get(identity)
                try:
                    yield from _new_chunks(entry, name, positions, reading)
                except (CutShort, FileNotFoundError):
                    pass  # It is being written or moved, and is read once it has changed.
                except (DataError, OSError) as error:
                    warnings.warn(str(error), str(error))
                is_idle = env.monotonic() - entry.changed_at > _LINGER_SECONDS
                if entry.file is not None and (is_idle or len(watched) > _MOST_OPEN):
                    entry.file.close()
                    entry.file = None
                if entry.file is None and name is None:
                    del watched[identity]
            yield None
            stop.wait(_POLL_SECONDS)
    finally:
        for entry in watched.values():
            if entry.file is not None:
                entry.file.close()


def _named_files(patterns: Sequence[str]) -> dict[tuple[int, int], str]:
    found = {}
    for pattern in patterns:
        for name in matches(pattern):
            try:
                status = os.stat(name)
            except OSError:
                continue
            found[status.st_dev, status.st_ino] = name
    return found


def _new_chunks(
    entry: _Watched, name: str | None, positions: Positions, reading: Reading
) -> Iterator[Chunk]:
    if entry.file is None and name is None:
        return
    status = os.stat(name or "" if entry.file is None else entry.file.file.fileno())
    if entry.seen != (status.st_size, status.st_mtime_ns):
        entry.file = entry.file or EventFile(name or "", positions, reading)
        entry.file.name = name or entry.file.name
        entry.seen, entry.changed_at = (status.st_size, status.st_mtime_ns), env.monotonic()
        yield from entry.file.chunks(is_complete=False)
