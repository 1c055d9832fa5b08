"""The chunks of the files and pipes that one run is given."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace

from corrie.sources.events.files import EventFile
from corrie.sources.events.lines import Reading
from corrie.sources.events.pipes import pipe_chunks
from corrie.sources.events.positions import Positions
from corrie.sources.files.formats import names_of
from corrie.stream.model.partials import Chunk


class Inputs:
    def __init__(
        self,
        patterns: Sequence[str],
        positions: Mapping[str, str],
        reading: Reading,
        stop: threading.Event,
    ) -> None:
        self._names = [name for pattern in patterns for name in names_of(pattern)]
        self._saved, self._reading, self._stop = positions, reading, stop
        self.known_files = 0
        self.share: float | None = None
        """The fraction that has been read, if that is known."""

    def uncounted(self) -> Iterator[Chunk]:
        positions = Positions(self._saved)
        for number in range(len(self._names)):
            yield from self._chunks(number, positions)

    def everything(self) -> Iterator[Chunk]:
        """Reads counted files again, but two with the same content still only once.

        Only a file that is new gets a position. Another collector may be following a known one.
        """
        positions, unsaved = Positions({}), set[str]()
        for number, name in enumerate(self._names):
            is_known = self._is_known(name)
            for chunk in self._chunks(number, positions):
                if chunk.advance is not None and (is_known or chunk.advance.source in unsaved):
                    unsaved.add(chunk.advance.source)
                    chunk = replace(chunk, advance=None)
                yield chunk

    def remainders(self) -> Iterator[tuple[str, Iterator[Chunk]]]:
        """The name of each known file, with what it has gained since it was counted."""
        for name in filter(self._is_known, self._names):
            with closing(EventFile(name, Positions(self._saved), self._reading)) as file:
                yield name, file.chunks(is_complete=True)

    def _is_known(self, name: str) -> bool:
        if name == "-" or not os.path.isfile(name):
            return False
        with closing(EventFile(name, Positions(self._saved), self._reading)) as file:
            first = next(file.chunks(is_complete=True), None)
        # A file that differs from a counted one after some point starts a source of its own.
        return first is None or first.advance is None or first.advance.start is not None

    def _chunks(self, number: int, positions: Positions) -> Iterator[Chunk]:
        name = self._names[number]
        if name == "-":
            yield from pipe_chunks("standard input", sys.stdin.fileno(), self._reading, self._stop)
        elif not os.path.isfile(name):
            with open(name, "rb") as pipe:
                yield from pipe_chunks(name, pipe.fileno(), self._reading, self._stop)
        else:
            with closing(EventFile(name, positions, self._reading)) as file:
                for chunk in file.chunks(is_complete=True):
                    self.share = (number + file.share) / len(self._names)
                    yield chunk
                self.known_files += file.was_known
