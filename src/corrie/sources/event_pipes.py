"""Events from standard input or another pipe. They cannot be read again, so have no positions."""

from __future__ import annotations

import os
import select
import tempfile
import threading
from collections.abc import Iterator, Sequence
from dataclasses import replace

from corrie.sources.event_files import CHUNK_BYTES, EventFile, blaming, is_lines, records
from corrie.sources.event_lines import line_format
from corrie.sources.positions import Positions
from corrie.stream.pipeline import Chunk

_POLL_SECONDS = 0.1


def pipe_chunks(
    name: str, descriptor: int, nulls: Sequence[str], stop: threading.Event
) -> Iterator[Chunk]:
    """Each line is passed on as soon as it is whole, until the pipe ends or `stop` is set."""
    has_ended = False

    def read(size: int) -> bytes:
        nonlocal has_ended
        while not has_ended and not stop.is_set():
            if select.select([descriptor], [], [], _POLL_SECONDS)[0]:
                has_ended = not (data := os.read(descriptor, size))
                return data
        return b""

    with blaming(name):
        front = b""
        while not _tells_format(front) and (more := read(CHUNK_BYTES)):
            front += more
        if not front.strip():
            return
        if is_lines(front):
            lines = line_format(name, front, nulls)
            for count, data in enumerate(records(read, lines, True, front)):
                # What a signal has cut short is no event.
                if has_ended or data.endswith(b"\n"):
                    yield lines.parse(data, count == 0)
            return
        with tempfile.NamedTemporaryFile(prefix="corrie-") as copy:
            copy.write(front)
            copy.writelines(iter(lambda: read(CHUNK_BYTES), b""))
            copy.flush()
            file = EventFile(copy.name, Positions({}), nulls)
            with file.file:
                for chunk in file.chunks(True) if has_ended else ():
                    yield replace(chunk, advance=None, origin=name)


def _tells_format(front: bytes) -> bool:
    return len(front) >= CHUNK_BYTES or (b"\n" in front.lstrip() and len(front.strip()) > 1)
