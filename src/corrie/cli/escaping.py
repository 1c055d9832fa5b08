"""Escapes control characters that are printed to a terminal. A pipe or a file gets them as is.

While a command runs, a standard stream that is a terminal is replaced by one that spells out
control characters, so this covers errors, logs and warnings too. corrie's own colours go to the
`original` stream, with `escaped` text between them.
"""

from __future__ import annotations

import io
import re
import sys
from typing import Any, TextIO, cast

# Controls other than a tab and a line's end, and the characters that reorder text.
_CONTROL = re.compile(
    r"(?!\r\n)[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]"
)


def escaped(text: str) -> str:
    """Controls are spelt as in JSON, so that JSON keeps its meaning."""
    return _CONTROL.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def escaping(stream: TextIO) -> TextIO:
    return cast(TextIO, _EscapedText(original(stream)))


def original(stream: Any) -> TextIO:
    return stream.original if isinstance(stream, _EscapedText) else cast(TextIO, stream)


def escape_terminals() -> None:
    for name in ("stdout", "stderr"):
        if (stream := getattr(sys, name)) is not None and stream.isatty():
            setattr(sys, name, escaping(stream))


def restore_terminals() -> None:
    sys.stdout, sys.stderr = original(sys.stdout), original(sys.stderr)


class _EscapedText:
    def __init__(self, stream: TextIO) -> None:
        self.original = stream
        self.buffer = _EscapedBytes(stream)

    def write(self, text: str) -> int:
        # A lone surrogate could otherwise go out as the byte of a C1 control.
        self.original.write(escaped(text).encode(errors="backslashreplace").decode())
        return len(text)

    def writelines(self, lines: list[str]) -> None:
        self.write("".join(lines))

    def __getattr__(self, name: str) -> Any:
        return getattr(self.original, name)


class _EscapedBytes(io.RawIOBase):
    """Takes UTF-8, in whole characters."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._stream.buffer.write(escaped(str(data, "utf-8", "backslashreplace")).encode())
        self._stream.buffer.flush()
        return len(data)
