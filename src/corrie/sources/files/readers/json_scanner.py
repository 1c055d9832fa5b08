"""Steps through a JSON document, without holding more of it than a block or one value."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple, TextIO

from corrie.errors import DataError
from corrie.sources.files import lines

LONG_INTEGER = "has an integer of more digits than Python reads; put it in quotes"
_NOT_SPACE = re.compile(r"\S")
_NUMBER_CHARS = re.compile(r"[-+.\deE]*")


class Value(NamedTuple):
    line: int
    text: str
    decoded: Any


class Scanner:
    """The caller of `elements` or `members` must read one value for each item that they yield."""

    def __init__(self, file: TextIO) -> None:
        self._file = file
        self._decoder = json.JSONDecoder()
        self._text = ""
        self._position = 0
        self._line = 1

    def elements(self) -> Iterator[None]:
        """Stops before each element of the array that comes next."""
        return self._items("[", "]")

    def members(self) -> Iterator[str]:
        """Stops before each value of the object that comes next, and gives its name."""
        for _ in self._items("{", "}"):
            line, _, name = self.value()
            if not isinstance(name, str) or not self._skip(":"):
                raise DataError(f"line {line:,} is not JSON: expected a name in quotes, and ':'")
            yield name

    def skip_value(self) -> None:
        """An array or an object may be far larger than a record, so it is read item by item."""
        if self.peek() == "{":
            for _ in self.members():
                self.skip_value()
        elif self.peek() == "[":
            for _ in self.elements():
                self.value()
        else:
            self.value()

    def _items(self, opening: str, closing: str) -> Iterator[None]:
        self._skip(opening)
        if self._skip(closing):
            return
        yield
        while self._skip(","):
            yield
        if not self._skip(closing):
            raise DataError(
                f"line {self._line:,} has neither ',' nor '{closing}'; the file may be cut short"
            )

    def peek(self) -> str:
        """The first character of what comes next, or nothing at the end."""
        while not (found := _NOT_SPACE.search(self._text, self._position)):
            self._move(len(self._text))
            if not self._read_more():
                return ""
        self._move(found.start())
        return found.group()

    def _skip(self, mark: str) -> bool:
        found = self.peek() == mark
        self._position += found
        return found

    def value(self) -> Value:
        self.peek()
        while True:
            start = self._position
            try:
                decoded, end = self._decoder.raw_decode(self._text, start)
            except json.JSONDecodeError as error:
                if len(self._text) - start > lines.MAX_JSON_BYTES:
                    reason = lines.too_long(lines.MAX_JSON_BYTES)
                    raise DataError(
                        f"the record on line {self._line:,} {reason}, or is not JSON: {error.msg}"
                    ) from error
                if not self._read_more():
                    line = self._line + error.lineno - 1 - error.doc.count("\n", 0, start)
                    raise DataError(f"line {line:,} is not JSON: {error.msg}") from error
            except RecursionError:
                raise DataError(f"line {self._line:,} is nested too deeply to read") from None
            except ValueError:
                raise DataError(f"line {self._line:,} {LONG_INTEGER}") from None
            else:
                # The end of the block may have cut a number in two.
                if _NUMBER_CHARS.fullmatch(self._text, start) and self._read_more():
                    continue
                start, end = self._position, self._position + end - start
                line = self._line
                self._move(end)
                return Value(line, self._text[start:end], decoded)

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
