"""The ways that delimited text quotes its cells, and the signs that a file uses another one.

Standard quoting doubles a quote inside a quoted cell. Spark and MySQL put a backslash before it
instead, and MySQL also before a separator or a line end. Many TSV files have no quoting, so that a
quote is an ordinary character.
"""

from __future__ import annotations

import re

_NUMBER = re.compile(rb"\s*[-+]?\d[-\d.,:/]*\s*")


def masked(data: bytes, quoting: str | None, separator: bytes) -> bytes:
    """Text of the same length whose cells end in the same places, by the standard rules."""
    if quoting == "none":
        return data.replace(b'"', b"_")
    return re.sub(_escape(separator), b"__", data) if quoting == "backslash" else data


def unescaped(cell: bytes, separator: bytes) -> bytes:
    """The text of a cell, quoted or not, that has backslash quoting."""
    if cell.startswith(b'"'):
        return re.sub(_escape(separator) + b'|"(")', rb"\1\2", cell[1:-1])
    return re.sub(_escape(separator), rb"\1", cell)


def _escape(separator: bytes) -> bytes:
    return rb'\\(["\\\n%b])' % re.escape(separator)


def has_escaped_quote(text: bytes) -> bool:
    return b'\\"' in text


def swallows_rows(record: bytes, separator: bytes, width: int) -> bool:
    """Whether each line of a record that spans several would be a row, if quotes meant nothing.

    Prose has commas too. So if a space follows one, the lines must also have numbers in the same
    columns.
    """
    rows = [line.split(separator) for line in record.splitlines() if line]
    if width < 2 or len(rows) < 2 or any(len(row) != width for row in rows):
        return False
    has_number_column = any(all(map(_NUMBER.fullmatch, cells)) for cells in zip(*rows, strict=True))
    may_be_prose = separator == b" " or (separator in b",;" and separator + b" " in record)
    return has_number_column or not may_be_prose
