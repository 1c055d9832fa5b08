"""Where the table is in a delimited text: its separator, its header, and what stands above it.

Only the front of the file is looked at. A line is passed over as a title only if it could not be
the header itself, and the line after it could.
"""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from corrie.errors import DataError
from corrie.sources.files.lines import MAX_FRONT_BYTES
from corrie.sources.files.options import FileOptions
from corrie.sources.files.values.parsing import NULL_WORDS

_SAMPLE_ROWS = 200
_SEPARATORS = ",;\t|"
_VALUE = re.compile(r"[-+($€£\u2212]*\d[-\d.,:/ TZ)eE+]*")


@dataclass(frozen=True)
class Layout:
    separator: str
    names: list[str]
    """Empty for a column without one."""
    start_bytes: int
    """Where the first record starts."""
    notes: list[str]
    quotes_all: bool
    starts_with_number: bool


class _Row(NamedTuple):
    cells: list[str]
    line: int
    last_line: int

    @property
    def filled(self) -> list[str]:
        return list(filter(None, self.cells))


def layout_of(front: bytes, options: FileOptions, usual: str, encoding: str = "utf-8") -> Layout:
    """`usual` is the separator that the format's name suggests."""
    raw = front.splitlines(keepends=True)
    lines = [line.decode(encoding, "replace").lstrip("\ufeff") for line in raw]
    separators = options.separator or usual + _SEPARATORS
    if declared := re.fullmatch(r'"?sep=([\t -~])"?[\r\n]+', "".join(lines[:1]), re.IGNORECASE):
        separators, lines[0] = options.separator or declared[1], "\n"
    first = (options.header_line or 1) - 1
    tables = {mark: list(_rows(lines, first, mark, options.quoting)) for mark in separators}
    if not any(tables.values()):
        if len("".join(lines[first:]).strip()) > csv.field_size_limit():
            raise DataError("its header has a name above 128 KiB, or a quote that is never closed")
        raise DataError("it is empty" if first == 0 else f"it has no line {first + 1}")
    starts = {
        mark: 0 if options.header_line else _header_position(rows)
        for mark, rows in tables.items()
        if rows
    }
    separator = max(starts, key=lambda mark: _score(tables[mark][starts[mark] :], mark == usual))
    header, *body = tables[separator][starts[separator] :]
    if len(front) >= MAX_FRONT_BYTES and header.last_line == len(lines):
        raise DataError(
            f"its header is longer than {MAX_FRONT_BYTES >> 20} MiB, which is the limit"
        )
    # A file that starts with a number may have no header, and would lose a record unnoticed.
    is_uncertain = starts[separator] > 0 or bool(_VALUE.fullmatch(header.cells[0]))
    notes = [f"line {header.line} is the header"] * is_uncertain
    end = header.last_line
    if _is_units(body):
        notes.append(f"line {body[0].line} is left out, as it holds units")
        end = body.pop(0).last_line
    names = [" ".join(cell.split()) for cell in header.cells]
    if body and all(len(row.cells) == len(names) + 1 and not row.cells[-1] for row in body):
        names.append("")
    for name, count in Counter(filter(None, names)).items():
        if count > 1:
            raise DataError(
                f"{count} columns are named {name!r} in line {header.line}; give each its own "
                "name, or the header's line with --header-line"
            )
    quotes_all = lines[header.line - 1].startswith('"') and options.quoting != "none"
    is_numbered = bool(body and _VALUE.fullmatch(body[0].cells[0]))
    return Layout(separator, names, sum(map(len, raw[:end])), notes, quotes_all, is_numbered)


def _rows(lines: list[str], first: int, separator: str, quoting: str | None) -> Iterator[_Row]:
    reader = csv.reader(
        lines[first:],
        delimiter=separator,
        skipinitialspace=separator != " ",
        quoting=csv.QUOTE_NONE if quoting == "none" else csv.QUOTE_MINIMAL,
        escapechar="\\" if quoting == "backslash" else None,
    )
    line = first + 1
    with suppress(csv.Error):  # A cell of more than the module's limit ends the sample.
        for cells in islice(reader, _SAMPLE_ROWS):
            row = _Row([cell.strip() for cell in cells], line, first + reader.line_num)
            if row.filled and not row.cells[0].startswith("```"):
                yield row
            line = row.last_line + 1


def _header_position(rows: list[_Row]) -> int:
    if _is_group_names(rows):
        return 1
    width = Counter(len(row.cells) for row in reversed(rows)).most_common(1)[0][0]
    used = max(len(row.filled) for row in rows if len(row.cells) == width)
    for position, row in enumerate(rows[:-1]):
        after = rows[position + 1]
        is_remark = row.cells[0].startswith("#") and len(row.cells) != width
        is_apart = after.line > row.last_line + 1 and len(row.filled) < used
        if not (is_remark or is_apart or len(row.filled) <= used // 2):
            break
    else:
        position = len(rows) - 1
    header, above = rows[position], rows[position - 1]
    if position == 0 or _VALUE.fullmatch(header.filled[0]) or len(header.cells) < width - 1:
        return 0
    is_apart = header.line > above.last_line + 1 or above.cells[0].startswith("#")
    is_padded = len(above.cells) == width and len(header.filled) >= used
    has_values = any(map(_VALUE.fullmatch, (c for row in rows[position + 1 :] for c in row.cells)))
    is_names = not any(map(_VALUE.fullmatch, header.filled))
    is_phrase = len(above.cells) == 1 and width > 2
    return position if is_apart or is_padded or (is_names and (has_values or is_phrase)) else 0


def _is_group_names(rows: list[_Row]) -> bool:
    """Whether the first row has gaps, and the second has a word in each cell, one above numbers."""
    if len(rows) < 3 or len({len(row.cells) for row in rows}) > 1:
        return False
    groups, names, *body = (row.cells for row in rows)
    if all(groups[1:-1]) or any(_VALUE.fullmatch(it) or it.lower() in NULL_WORDS for it in names):
        return False
    has_numbers = any(all(map(_VALUE.fullmatch, cells)) for cells in zip(*body, strict=True))
    return all(names) and has_numbers


def _score(rows: list[_Row], is_usual: bool) -> tuple[bool, float, bool, int]:
    width = len(rows[0].cells)
    share = sum(len(row.cells) == width for row in rows) / len(rows)
    return (
        width > 1,
        round(share, 1) * (width > 1),
        is_usual and (width == 1 or bool(rows[1:])),
        width,
    )


def _is_units(body: list[_Row]) -> bool:
    """Whether the first row has only short words, and has them only above numbers."""
    if len(body) < 2 or body[0].cells[0][:1] not in ("", "[", "("):
        return False
    words = {i: cell for i, cell in enumerate(body[0].cells) if cell.lower() not in NULL_WORDS}
    return bool(words) and all(
        re.fullmatch(r"\D{1,12}[23]?\W?", word)
        and (below := [row.cells[i] for row in body[1:] if row.cells[i : i + 1] > [""]])
        and all(map(_VALUE.fullmatch, below))
        for i, word in words.items()
    )
