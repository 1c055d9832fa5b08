"""The ways that delimited text quotes its cells, and the signs that a file uses another one.

Standard quoting doubles a quote inside a quoted cell. Spark and MySQL put a backslash before it
instead, and many TSV files have no quoting, so that a quote is an ordinary character.
"""

from __future__ import annotations

import re

_ESCAPE = re.compile(rb'\\["\\]')
_ESCAPE_OR_DOUBLED = re.compile(rb'\\(["\\])|"(")')
_NUMBER = re.compile(rb"\s*[-+]?\d[-\d.,:/]*\s*")


def masked(data: bytes, quoting: str | None) -> bytes:
    """Text of the same length whose cells end in the same places, by the standard rules."""
    if quoting == "none":
        return data.replace(b'"', b"_")
    return _ESCAPE.sub(b"__", data) if quoting == "backslash" else data


def unescaped(inside: bytes) -> bytes:
    """The text of a quoted cell whose quotes have a backslash before them."""
    return _ESCAPE_OR_DOUBLED.sub(rb"\1\2", inside)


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
