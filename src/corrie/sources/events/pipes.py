"""Events from standard input or another pipe, which cannot be reread and so has no position."""

from __future__ import annotations

import os
import select
import tempfile
import threading
from collections.abc import Iterator
from dataclasses import replace

from corrie.sources.events.files import EventFile
from corrie.sources.events.lines import EventLines, Reading
from corrie.sources.events.positions import Positions
from corrie.sources.files import lines
from corrie.sources.files.encodings import wide_encoding
from corrie.sources.files.formats import WHOLE_FORMATS, format_of
from corrie.sources.files.unpacking import error_context, is_packed
from corrie.stream.model.partials import Chunk

_POLL_SECONDS = 0.1


def pipe_chunks(
    name: str, descriptor: int, reading: Reading, stop: threading.Event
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

    with error_context(name):
        front = b""
        while not _reveals_format(front) and (more := read(lines.BLOCK_BYTES)):
            front += more
        if not front.strip():
            return
        is_plain = not is_packed(front) and not wide_encoding(front)
        if is_plain and format_of(name, front, reading.options) not in WHOLE_FORMATS:
            events, offset = EventLines(name, front, reading), 0
            for block in lines.blocks(read, events.framing, True, front):
                data = lines.data_of(block)
                # A line that was cut short by a stop signal is not an event.
                if has_ended or data.endswith((b"\n", b"\r")):
                    if isinstance(block, bytes):
                        yield events.parse(data, offset)()
                    elif block.bad_line is not None:
                        yield events.rejected(block.bad_line)
                offset += len(data)
            return
        with tempfile.NamedTemporaryFile(prefix="corrie-") as copy:
            copy.write(front)
            copy.writelines(iter(lambda: read(lines.BLOCK_BYTES), b""))
            copy.flush()
            file = EventFile(copy.name, Positions({}), reading)
            with file.file:
                for chunk in file.chunks(True) if has_ended else ():
                    yield replace(chunk, advance=None, origin=name)


def _reveals_format(front: bytes) -> bool:
    has_line = b"\n" in front.lstrip() and len(front.strip()) > 1
    return has_line or len(front) >= lines.MAX_FRONT_BYTES
