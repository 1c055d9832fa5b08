"""Splits delimited text into rows of text. What the text means is decided elsewhere.

Arrow does the splitting. A block that is not strict CSV is first made so: spaces around a cell
go, unless they are inside its quotes. Rows with no value are left out, and so is the header
where it comes again, as in files that were joined.
"""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Collection, Sequence
from decimal import Decimal
from functools import reduce
from itertools import islice
from typing import Any, Literal

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import xxhash

from corrie.sources.files.lines import BadLine, Parsed, Scan, whole_lines
from corrie.sources.files.options import FileOptions
from corrie.sources.files.readers import quoting
from corrie.sources.files.readers.csv_layout import Layout
from corrie.sources.files.values import parsing

_QUOTED = rb'"(?:[^"]++|"")*+"'
_OPENED = re.compile(rb'"(?:[^"]++|"")*+')
_BLOCKS_AHEAD = 16
_BACKSLASH = "has a backslash before a quote; give --quoting backslash, or --quoting standard"
_STRAY_QUOTE = (
    "has a quote that takes in the next lines, which look like rows of their own; "
    "give --quoting none, or --quoting standard"
)
_TOTALS = [
    spell(word) + end
    for word in ("total", "totals", "subtotal", "grand total", "sum", "summe", "gesamt", "totale")
    for spell in (str.lower, str.upper, str.title, str.capitalize)
    for end in ("", ":")
]


class Delimited:
    def __init__(self, layout: Layout, options: FileOptions) -> None:
        self._layout, self._options = layout, options
        self._names = [name or f"column{i}" for i, name in enumerate(layout.names, 1)]
        self.start_bytes = layout.start_bytes
        self.separator: str | None = layout.separator
        self.optional: Collection[str] = set(self._names) - set(layout.names)
        self.notes: Sequence[str] = layout.notes
        words = {self._names[0]: _TOTALS}
        for name in islice(filter(None, layout.names), 1):
            words[name] = words.get(name, []) + _header_spellings(name)
        self._telltales = {name: pa.array(it) for name, it in words.items()}
        """By column, the cells by which a row may be a header or totals."""

        mark = f"\\x{ord(layout.separator):02x}"
        self._spaces = " \t".replace(layout.separator, "")
        end, space = rf"{mark}\r\n", self._spaces
        strict = rf'(?:"(?:[^"]|"")*"|[^"{end}{space}](?:[^{end}]*[^{end}{space}])?)?'
        self._strict = rf"\A(?:{strict}[{end}])*{strict}\z"
        self._known_strict: deque[int] = deque(maxlen=_BLOCKS_AHEAD)
        # Text may follow a closing quote, as in `"Weird Al" Yankovic`, but only on one line.
        quoted = _QUOTED.decode()
        cell = (
            rf'[{space}]*+((?>{quoted}[{space}]*+(?![^{end}])|"(?:[^"\r\n]++|"")*+"[^{end}]*+'
            rf'|(?!")[^{end}]*+))'
        )
        record = rf"{cell}(?:{mark}{cell})*+[\r\n]"
        self._cells = re.compile(rf"{cell}([{end}])".encode())
        self._record = re.compile(rf"{record}|[^\r\n]+[\r\n]?".encode())
        self._records = re.compile(rf"(?>{record})*".encode())
        self._front_cells = re.compile(rf"(?:{cell}{mark})*+".encode())

    def whole(self, data: bytes, is_end: bool) -> int:
        data = self._masked(data)
        size = whole_lines(data, is_end)
        if b'"' not in data or (size and self._is_strict(data[:size])):
            return size
        size = min(self._valid_bytes(data + b"\n" * is_end), len(data))
        if size == 0 and is_end:
            # A quote that never closes costs its own line, and not the rest of the file.
            return len(data.splitlines(keepends=True)[0])
        return size

    def scan(self) -> Scan:
        state = b""

        def follow(piece: bytes) -> int | Literal["open", "invalid"]:
            nonlocal state
            data = state + self._masked(piece)
            start = next(self._front_cells.finditer(data)).end()
            if last := self._cells.match(data, start):
                return last.end() - len(state)
            if (short := self._shortened(data[start:])) is None:
                return "invalid"
            state = short
            return "open"

        return follow

    def _shortened(self, cell: bytes) -> bytes | None:
        """A short stand-in that parses on as this unfinished cell would; None if invalid."""
        cell = cell.lstrip(spaces := self._spaces.encode())
        if not (match := _OPENED.match(cell)):
            return cell[:1]
        after = cell[match.end() :]
        if not whole_lines(match[0], False):
            return b'" ' + after[:2]
        return None if after[1:].strip(spaces) else b'"\n' + after[:2]

    def split(self, data: bytes) -> list[bytes]:
        data, masked = data + b"\n", self._masked(data) + b"\n"
        return [data[slice(*match.span())] for match in self._record.finditer(masked)]

    def parse(self, data: bytes, unneeded: Collection[str] = ()) -> Parsed:
        names = [it for it in self._names if it not in unneeded or it in self._telltales]
        bad_lines: list[BadLine] = []
        rows = self._read(self._strict_form(data, bad_lines), names, bad_lines)
        if self._options.quoting is None and b'"' in data and self._may_be_misquoted(data, rows):
            misquoted: list[BadLine] = []
            rest = [it for it in self.split(data) if self._check_quoting(it, misquoted)]
            if misquoted:
                bad_lines = misquoted
                rows = self._read(self._strict_form(b"".join(rest), bad_lines), names, bad_lines)
        if self._are_all_records(rows):
            return Parsed(rows, bad_lines)
        if names != self._names:
            return self.parse(data)
        if all(column.null_count for column in rows.columns):
            rows = rows.filter(reduce(pc.or_, (column.is_valid() for column in rows.columns)))
        rows = self._without_headers(rows)
        if self._options.totals != "keep":
            rows = self._without_totals(rows, bad_lines)
        return Parsed(rows, bad_lines)

    def _are_all_records(self, rows: pa.RecordBatch) -> bool:
        """A quick test that no row is empty, a header or totals."""
        return not all(column.null_count for column in rows.columns) and not any(
            pc.is_in(rows.column(name), words).true_count for name, words in self._telltales.items()
        )

    def _masked(self, data: bytes) -> bytes:
        return quoting.masked(data, self._options.quoting, self._layout.separator.encode())

    def _strict_form(self, data: bytes, bad_lines: list[BadLine]) -> bytes:
        """Standard CSV with the same cells, which ends in a line end."""
        masked = self._masked(data)
        if masked == data and self._is_strict(data):
            return data if data.endswith(b"\n") else data + b"\n"
        if (size := self._valid_bytes(masked + b"\n")) <= len(data):
            reason = (
                "has a quote that is never closed; the file may be cut short, or need --quoting"
            )
            bad_lines.append(BadLine(reason, data[size : size + 2000].decode(errors="replace")))
        return self._made_strict(data, (masked + b"\n")[:size]) + b"\n"

    def _may_be_misquoted(self, data: bytes, rows: pa.RecordBatch) -> bool:
        """A quick test of the block, so that few blocks have each record checked."""
        line_count = data.count(b"\n") or data.count(b"\r")
        has_long_record = line_count + (data[-1:] not in b"\r\n") > rows.num_rows
        return has_long_record or (quoting.has_escaped_quote(data) and not self._is_strict(data))

    def _check_quoting(self, record: bytes, bad_lines: list[BadLine]) -> bool:
        """Whether the record's quotes are surely standard. If not, it is reported."""
        reason = None
        if quoting.has_escaped_quote(record) and self._has_text_after_quote(record):
            reason = _BACKSLASH
        elif quoting.swallows_rows(record, self._layout.separator.encode(), len(self._names)):
            reason = _STRAY_QUOTE
        if reason is not None:
            bad_lines.append(BadLine(reason, record[:2000].decode(errors="replace")))
        return reason is None

    def _has_text_after_quote(self, record: bytes) -> bool:
        cells = (cell.rstrip() for cell, _ in self._cells.findall(record))
        return any(it.startswith(b'"') and not re.fullmatch(_QUOTED, it) for it in cells)

    def _read(self, data: bytes, names: list[str], bad_lines: list[BadLine]) -> pa.RecordBatch:
        escape = rf'\\(["{re.escape(self._layout.separator)}]|$)'

        def set_aside(row: Any) -> str:
            if row.text.strip(f'{self.separator}"') and row.text != "```":
                reason = f"has {row.actual_columns} of the {len(self._names)} cells in the header"
                if row.actual_columns > len(self._names):
                    reason = f"has {row.actual_columns} cells, but the header {len(self._names)}"
                if self._options.quoting is None and re.search(escape, row.text):
                    reason += "; it may need --quoting backslash"
                bad_lines.append(BadLine(reason, row.text))
            return "skip"

        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=len(data) + 1, column_names=self._names
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self.separator, newlines_in_values=True, invalid_row_handler=set_aside
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                include_columns=names,
                column_types=dict.fromkeys(names, pa.string()),
                null_values=["", *self._options.nulls],
                strings_can_be_null=True,
                # Where only some cells are quoted, "" is how empty text is told from null.
                quoted_strings_can_be_null=self._layout.quotes_all,
            ),
        )
        # Combining would copy even a single chunk.
        whole = [it.chunk(0) if it.num_chunks == 1 else it.combine_chunks() for it in table.columns]
        return pa.record_batch(whole, names)

    def _without_headers(self, rows: pa.RecordBatch) -> pa.RecordBatch:
        named = [(i, name) for i, name in enumerate(self._layout.names) if name]
        # One name alone could as well be a value, and so could numbers.
        if len(named) < 2 or all(parsing.number(name).readings for _, name in named):
            return rows
        is_header = pa.scalar(True)
        for i, name in named:
            is_same = pc.is_in(rows.column(i), pa.array(_header_spellings(name)))
            if not (is_header := pc.and_(is_header, is_same)).true_count:
                return rows
        return rows.filter(pc.invert(is_header))

    def _without_totals(self, rows: pa.RecordBatch, bad_lines: list[BadLine]) -> pa.RecordBatch:
        is_named = pc.is_in(rows.column(0), pa.array(_TOTALS))
        if not is_named.true_count:
            return rows
        is_total: list[bool] = []
        for row in rows.filter(is_named).to_pylist():
            first, *cells = (cell for name, cell in row.items() if name not in self.optional)
            sums = list(filter(None, cells))
            is_odd = len(sums) < len(cells) or self._layout.starts_with_number
            is_odd = is_odd or (not is_total and _adds_up(rows, pc.index(is_named, True).as_py()))
            are_numbers = sums and all(parsing.number(it).readings for it in sums)
            is_total.append(bool(are_numbers and (is_odd or self._options.totals)))
            if is_total[-1] and self._options.totals is None:
                reason = "looks like totals, not a record; give --totals skip, or --totals keep"
                bad_lines.append(BadLine(reason, self._layout.separator.join([first, *sums])))
        return rows.filter(pc.invert(pc.replace_with_mask(is_named, is_named, pa.array(is_total))))

    def _is_strict(self, data: bytes) -> bool:
        if not any(mark in data for mark in f'"{self._spaces}'.encode()):
            return True
        # `whole` and `parse` ask about the same block. RE2 is several times faster than `re`.
        if (digest := xxhash.xxh3_128_intdigest(data)) not in self._known_strict.copy():
            if not pc.match_substring_regex(pa.scalar(data), self._strict).as_py():
                return False
            self._known_strict.append(digest)
        return True

    def _made_strict(self, data: bytes, masked: bytes) -> bytes:
        parts: list[bytes] = []
        spaces, quoted = self._spaces.encode(), re.compile(_QUOTED)
        for match in self._cells.finditer(masked):
            masked_cell = match[1].rstrip(spaces)
            cell = data[match.start(1) : match.start(1) + len(masked_cell)]
            if cell.startswith(b'"') and not quoted.fullmatch(masked_cell):
                cell = _in_quotes(cell)
            elif self._options.quoting == "backslash" and cell != masked_cell:
                cell = _in_quotes(quoting.unescaped(cell, self._layout.separator.encode()))
            parts += cell, match[2]
        return b"".join(parts)

    def _valid_bytes(self, data: bytes) -> int:
        match = self._records.match(data)
        return match.end() if match else 0


def _header_spellings(name: str) -> list[str]:
    return [name, f"\ufeff{name}", f'\ufeff"{name}"']


def _in_quotes(text: bytes) -> bytes:
    return b'"' + text.replace(b'"', b'""') + b'"'


def _adds_up(rows: pa.RecordBatch, position: int) -> bool:
    """Whether a cell of that row is the sum of several above it. Total is also a firm's name."""
    for column in rows.columns[1:]:
        if not column[position].is_valid:
            continue
        cells = [parsing.number(it).readings for it in column[: position + 1].drop_null().tolist()]
        for mark in ".,":
            plain = [(it.get(parsing.ANY) or it.get(mark) or (None, ""))[1] for it in cells]
            if plain[-1] and not any("n" in it for it in plain):  # Neither nan nor inf.
                *parts, total = map(Decimal, filter(None, plain))
                if total and sum(map(bool, parts)) > 1 and sum(parts) == total:
                    return True
    return False
