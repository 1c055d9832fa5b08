"""Cuts a JSON document, an array of objects or objects one after another, into records."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import TextIO

from corrie.errors import DataError
from corrie.sources.files import lines

_NOT_SPACE = re.compile(r"\S")


class Scanner:
    """Finds each record of a JSON document and its line, holding a block of it at a time."""

    def __init__(self, file: TextIO) -> None:
        self._file = file
        self._decoder = json.JSONDecoder()
        self._text = ""
        self._position = 0
        self._line = 1

    def records(self) -> Iterator[tuple[int, str]]:
        if not self._skip("["):
            while self._peek():
                yield self._value()
            return
        if not self._skip("]"):
            yield self._value()
            while self._skip(","):
                yield self._value()
            if not self._skip("]"):
                raise DataError(
                    f"line {self._line:,} has neither ',' nor ']'; the file may be cut short"
                )
        if self._peek():
            raise DataError("more text follows the array; keep all records in one array")

    def _peek(self) -> str:
        while not (found := _NOT_SPACE.search(self._text, self._position)):
            self._move(len(self._text))
            if not self._read_more():
                return ""
        self._move(found.start())
        return found.group()

    def _skip(self, mark: str) -> bool:
        found = self._peek() == mark
        self._position += found
        return found

    def _value(self) -> tuple[int, str]:
        self._peek()
        while True:
            start = self._position
            try:
                _, end = self._decoder.raw_decode(self._text, start)
            except json.JSONDecodeError as error:
                if len(self._text) - start > lines.MAX_JSON_BYTES:
                    reason = lines.too_long(lines.MAX_JSON_BYTES)
                    raise DataError(
                        f"the record on line {self._line:,} {reason}, or is not JSON: {error.msg}"
                    ) from error
                if not self._read_more():
                    line = self._line + error.lineno - 1 - error.doc.count("\n", 0, start)
                    raise DataError(f"line {line:,} is not JSON: {error.msg}") from error
            else:
                line = self._line
                self._move(end)
                return line, self._text[start:end]

    def _move(self, position: int) -> None:
        self._line += self._text.count("\n", self._position, position)
        self._position = position

    def _read_more(self) -> bool:
        rest = self._text[self._position :]
        # Doubling keeps the retries over one huge record linear.
        room = lines.MAX_JSON_BYTES + 1 - len(rest)
        more = self._file.read(max(lines.BLOCK_BYTES, min(len(rest), room)))
        self._text, self._position = rest + more, 0
        return bool(more)
