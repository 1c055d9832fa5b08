"""Parses JSON into batches of rows, in one of two ways.

Without a plan, Arrow's parser gives each batch the types that its own values have. That is fast,
but is trusted only with plain records: it raises `NeedsPlan` at any doubt. With a plan, which comes
from a survey of all records, Python decodes them and the plan's builders make the columns. Every
message about a fault comes from that way.
"""

from __future__ import annotations

import codecs
import json
import re
from bisect import bisect_left
from collections.abc import Collection, Iterator, Sequence
from itertools import accumulate, chain
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from corrie.errors import DataError
from corrie.schema.shapes import Struct
from corrie.sources.files import lines
from corrie.sources.files.column_request import ColumnRequest
from corrie.sources.files.readers import json_records
from corrie.sources.files.readers.json_scanner import LONG_INTEGER, Scanner
from corrie.sources.files.readers.plain_json import PlainParser
from corrie.sources.files.readers.rows import Rows
from corrie.sources.files.values import json_text
from corrie.sources.files.values.json_builders import BATCH_CELLS, built
from corrie.sources.files.values.json_planning import Plan
from corrie.sources.files.values.json_survey import Survey

_SPACE = re.compile(r"[ \t\r\n]*")


class _Block(NamedTuple):
    numbers: Sequence[int]
    """The line on which each text starts."""
    texts: list[bytes]

    def line_at(self, offset_chars: int) -> str:
        ends = list(accumulate(len(text.decode()) for text in self.texts))
        return f"line {self.numbers[bisect_left(ends, offset_chars + 1)]:,}"


class JsonRows(Rows):
    def __init__(self, path: Path, is_lines: bool, records: str | None) -> None:
        self._path, self._is_lines, self._records = path, is_lines, records
        self._key: Collection[str] = ()
        self._way: PlainParser | Plan = PlainParser()

    def locate_records(self, key: Collection[str]) -> None:
        self._key = key
        if self._records is None:
            with self._path.open(encoding="utf-8-sig") as file:
                self._records = json_records.find_records(Scanner(file), key)
            if self._records is not None:
                note = f"it is read with --records {self._records}, where records have the key"
                self.notes = [*self.notes, note]

    def add_to(self, survey: Survey, request: ColumnRequest) -> Iterator[float]:
        """Yields the share of the file that is read."""
        for block, share in self._blocks_with_shares():
            survey.add_records(_taken(_decoded(block, checks_keys=True)[0], request))
            yield share

    def read_by(self, way: PlainParser | Plan) -> None:
        self._way = way
        self.planned = pa.schema(way.records.type) if isinstance(way, Plan) else None

    def batches(self, shape: Struct | None) -> Iterator[tuple[pa.RecordBatch, float]]:
        if isinstance(self._way, PlainParser):
            self._way.start_file()
        for block, share in self._blocks_with_shares():
            if isinstance(self._way, Plan):
                yield from ((rows, share) for rows in _built(block, self._way))
            else:
                yield pa.RecordBatch.from_struct_array(self._way.parse(block.texts, shape)), share

    def where(self, row: int) -> str:
        for numbers, texts in self._blocks():
            filled = [number for number, text in zip(numbers, texts, strict=True) if text.strip()]
            if row < len(filled):
                return f"line {filled[row]:,}"
            row -= len(filled)
        return "its end"

    def _blocks_with_shares(self) -> Iterator[tuple[_Block, float]]:
        done_bytes, size_bytes = 0, self._path.stat().st_size
        for block in self._blocks():
            done_bytes += sum(map(len, block.texts))
            if any(map(bytes.strip, block.texts)):
                yield block, done_bytes / size_bytes

    def _blocks(self) -> Iterator[_Block]:
        if self._is_lines and self._records is None:
            return self._line_blocks()
        return self._document_blocks()

    def _line_blocks(self) -> Iterator[_Block]:
        # As Latin-1, so that each byte is one character and any line end ends a line.
        with self._path.open(encoding="latin-1", newline="") as file:
            first = 1
            while text := file.read(lines.BLOCK_BYTES):
                block = (text + file.readline(lines.MAX_JSON_BYTES + 1)).encode("latin-1")
                texts = block.removeprefix(codecs.BOM_UTF8).splitlines(keepends=True)
                if texts and len(texts[-1]) > lines.MAX_JSON_BYTES:
                    number = first + len(texts) - 1
                    raise DataError(f"line {number:,} {lines.too_long(lines.MAX_JSON_BYTES)}")
                yield _Block(range(first, first + len(texts)), texts)
                first += len(texts)

    def _document_blocks(self) -> Iterator[_Block]:
        with self._path.open(encoding="utf-8-sig") as file:
            numbers, texts, size = [], [], 0
            records = (
                json_records.top_records(Scanner(file))
                if self._records is None
                else json_records.records_at(Scanner(file), self._records, self._key)
            )
            for number, text, _ in records:
                numbers.append(number)
                texts.append(text.encode() + b"\n")
                size += len(text)
                if size >= lines.BLOCK_BYTES:
                    yield _Block(numbers, texts)
                    numbers, texts, size = [], [], 0
            yield _Block(numbers, texts)


def _decoded(block: _Block, checks_keys: bool) -> tuple[list[dict[str, Any]], list[int]]:
    """The records, and the offset of each. As in Arrow's parser, lines do not part them."""
    text = b"".join(block.texts).decode()
    decode = json_text.decoder_for(text, checks_keys=checks_keys).raw_decode
    records, offsets, end = [], [], 0
    while (start := _SPACE.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        try:
            record, end = decode(text, start)
        except json.JSONDecodeError as error:
            raise DataError(f"{block.line_at(start)} is not JSON: {error.msg}") from error
        except RecursionError:
            raise DataError(f"{block.line_at(start)} is nested too deeply to read") from None
        except DataError as error:
            raise DataError(f"{block.line_at(start)}: {error}") from None
        except ValueError:
            raise DataError(f"{block.line_at(start)} {LONG_INTEGER}") from None
        if type(record) is not dict:
            raise DataError(f"{block.line_at(start)} is not a JSON object, as a record must be")
        records.append(record)
        offsets.append(start)
    return records, offsets


def _taken(records: list[dict[str, Any]], request: ColumnRequest) -> list[dict[str, Any]]:
    """With only the columns that are wanted, under the names that are expected."""
    given = list(dict.fromkeys(chain.from_iterable(records)))
    names = {a: b for a, b in zip(given, request.renamed(given), strict=True) if request.takes(b)}
    if list(names.values()) == given:
        return records
    return [{names[key]: it for key, it in record.items() if key in names} for record in records]


def _built(block: _Block, plan: Plan) -> Iterator[pa.RecordBatch]:
    records, offsets = _decoded(block, checks_keys=False)
    records = _taken(records, plan.request)
    batch_rows = max(BATCH_CELLS // (len(plan.records.fields) or 1), 1)
    for start in range(0, len(records), batch_rows):
        some = slice(start, start + batch_rows)
        rows = built(plan.records, records[some], lambda n: block.line_at(offsets[some][n]))  # noqa: B023
        yield pa.RecordBatch.from_struct_array(rows)
