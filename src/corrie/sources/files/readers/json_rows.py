"""Parses JSON into batches of rows, each batch with the types that its own values have.

Arrow does the parsing, and two of its guesses are undone: text that looks like a time stays text,
and an integer that a double would round is refused. A batch that does not already fit the stored
type is converted by `json_values`, which is slower. Maps, and values that are wanted as text, are
rewritten before they are parsed.
"""

from __future__ import annotations

import codecs
import json
import re
from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from corrie.errors import DataError
from corrie.schema.shapes import Struct
from corrie.sources.files import lines
from corrie.sources.files.column_request import matched
from corrie.sources.files.readers import json_records
from corrie.sources.files.readers.json_scanner import Scanner
from corrie.sources.files.readers.rows import Rows
from corrie.sources.files.values import json_rewriting, json_values, parsing
from corrie.sources.files.values.json_planning import Plan, Survey

_EXACT_IN_A_DOUBLE = 2**53
_MAY_LOSE_DIGITS = 1e13
_LONG_RECORD_BYTES = 900_000
"""From version 27, pyarrow refuses a record of a million bytes."""
_NOT_FINITE = re.compile(rb"NaN|Infinity")
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_KEY = re.compile(rb'"(?<!\\")((?:[^"\\]++|\\.)*+)"\s*+:')
_NULL_RECORD = re.compile(rb"\}\s*+null")


class JsonRows(Rows):
    plan: Plan
    """Is set before the rows are read. Files that are published together share one."""

    def __init__(self, path: Path, is_lines: bool, records: str | None) -> None:
        self._path, self._is_lines, self._records = path, is_lines, records
        self._key: Collection[str] = ()

    def locate_records(self, key: Collection[str]) -> None:
        self._key = key
        if self._records is None:
            with self._path.open(encoding="utf-8-sig") as file:
                self._records = json_records.find_records(Scanner(file), key)
            if self._records is not None:
                note = f"it is read with --records {self._records}, where records have the key"
                self.notes = [*self.notes, note]

    def distinct_keys(self) -> Iterator[set[bytes]]:
        """Those of each block of the file, at any depth. This is much quicker than a survey."""
        with self._path.open("rb") as file:
            tail = b""  # A block may end inside a key.
            while block := file.read(lines.BLOCK_BYTES):
                yield set(_KEY.findall(tail + block))
                tail = block[-1000:]

    def add_to(self, survey: Survey) -> None:
        for numbers, texts in self._blocks():
            for record in filter(None, map(json_rewriting.decoded, texts, numbers)):
                survey.add_record(record)

    def batches(self, shape: Struct | None) -> Iterator[tuple[pa.RecordBatch, float]]:
        done_bytes, size_bytes = 0, self._path.stat().st_size
        for numbers, texts in self._blocks():
            done_bytes += sum(map(len, texts))
            if any(map(bytes.strip, texts)):
                rows = self._rows(texts, numbers, shape)
                if not rows.type.num_fields:
                    raise DataError(f"the records from line {numbers[0]:,} on have no fields")
                yield pa.RecordBatch.from_struct_array(rows), done_bytes / size_bytes

    def where(self, row: int) -> str:
        for numbers, texts in self._blocks():
            filled = [number for number, text in zip(numbers, texts, strict=True) if text.strip()]
            if row < len(filled):
                return f"line {filled[row]:,}"
            row -= len(filled)
        return "its end"

    def _rows(
        self, texts: list[bytes], numbers: Sequence[int], shape: Struct | None
    ) -> pa.StructArray:
        if not self.plan.is_needed:
            # A fault may lie in a column that is not wanted, or whose stored field is text.
            with suppress(DataError):
                return _parse(texts, numbers, shape)
        records = map(json_rewriting.decoded, texts, numbers)
        rewritten = [
            self.plan.json_of(record) if record else text
            for record, text in zip(records, texts, strict=True)
        ]
        return _parse(rewritten, numbers, shape)

    def _blocks(self) -> Iterator[tuple[Sequence[int], list[bytes]]]:
        if self._is_lines and self._records is None:
            return self._line_blocks()
        return self._document_blocks()

    def _line_blocks(self) -> Iterator[tuple[Sequence[int], list[bytes]]]:
        # As Latin-1, so that each byte is one character and any line end ends a line.
        with self._path.open(encoding="latin-1", newline="") as file:
            first = 1
            while text := file.read(lines.BLOCK_BYTES):
                block = (text + file.readline(lines.MAX_JSON_BYTES + 1)).encode("latin-1")
                texts = block.removeprefix(codecs.BOM_UTF8).splitlines(keepends=True)
                if texts and len(texts[-1]) > lines.MAX_JSON_BYTES:
                    number = first + len(texts) - 1
                    raise DataError(f"line {number:,} {lines.too_long(lines.MAX_JSON_BYTES)}")
                yield range(first, first + len(texts)), texts
                first += len(texts)

    def _document_blocks(self) -> Iterator[tuple[Sequence[int], list[bytes]]]:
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
                    yield numbers, texts
                    numbers, texts, size = [], [], 0
            yield numbers, texts


def _parse(texts: list[bytes], numbers: Sequence[int], shape: Struct | None) -> pa.StructArray:
    try:
        rows = _parse_quickly(texts)
    except pa.ArrowInvalid:
        for number, text in zip(numbers, texts, strict=True):
            _check_object(text, f"line {number:,}")
        if shape is None and not any(map(_NOT_FINITE.search, texts)):
            raise _fault(texts, numbers) from None
    else:
        if shape is None or json_values.fits(rows.type, shape):
            return rows
    return _parse_slowly(texts, numbers, shape)


def _parse_quickly(texts: list[bytes]) -> pa.StructArray:
    rows = _read(texts, None)
    if (plain := _without_times(rows.type)) != rows.type:
        rows = _read(texts, pa.schema(plain))
    rows.validate(full=True)
    if _has_huge_doubles(rows):
        _refuse_rounding(
            (json_values.decode(text.decode()) for text in texts if text.strip()), rows.type, ""
        )
    return rows


def _fault(texts: list[bytes], numbers: Sequence[int]) -> DataError:
    """Why Arrow refuses valid JSON, and from which line on."""

    def cause(last: int) -> str:
        try:
            _read([*texts[: last + 1], b"{}"], None).validate(full=True)
        except pa.ArrowInvalid as error:
            return re.sub(r"^JSON parse error: | in row \d+$", "", str(error))
        return ""

    position = bisect_left(range(len(texts) - 1), True, key=lambda last: bool(cause(last)))
    way_out = "; a field has one type, so spell it one way, or set it with --text or --schema"
    text = re.sub(r"Column\(/(.*)\) changed(.*)", rf"\1 changes\2{way_out}", cause(position))
    return DataError(f"line {numbers[position]:,}: {text}")


def _parse_slowly(
    texts: list[bytes], numbers: Sequence[int], shape: Struct | None
) -> pa.StructArray:
    records = [(n, text) for n, text in zip(numbers, texts, strict=True) if text.strip()]
    objects = [json_values.decode(text.decode()) for _, text in records]
    members = {member.name: member.shape for member in shape.members} if shape else {}
    names = list(dict.fromkeys(name for found in objects for name in found))
    columns = []
    for name, field in zip(names, matched(names, members), strict=True):
        if field not in members:
            values = [found.get(name) for found in objects]
            columns.append(_new_column(name, values, [number for number, _ in records]))
            continue
        values = []
        for (number, _), found in zip(records, objects, strict=True):
            try:
                values.append(json_values.shaped(found.get(name), members[field], name))
            except DataError as error:
                raise DataError(f"line {number:,}: {error}") from None
        columns.append(pa.array(values, json_values.arrow_type(members[field])))
    return pa.StructArray.from_arrays(columns, names)


def _new_column(name: str, values: list[Any], numbers: Sequence[int]) -> pa.Array:
    """Among numbers, NaN and infinity are numbers too, in quotes or not."""
    rest = [it for it in values if it not in (None, "NaN", "Infinity", "-Infinity")]
    has_floats = any(isinstance(it, float | str) for it in values)
    if rest and has_floats and all(type(it) in (int, float, Decimal) for it in rest):
        _refuse_rounding(rest, pa.float64(), f".{name}")
        return pa.array([None if it is None else float(it) for it in values], pa.float64())
    texts = [json.dumps({name: it}, default=float).encode() + b"\n" for it in values]
    try:
        return _parse_quickly(texts).field(0)
    except pa.ArrowInvalid:
        raise _fault(texts, numbers) from None


def _read(texts: list[bytes], schema: pa.Schema | None) -> pa.StructArray:
    if _has_null_record(block := b"".join(texts)):
        raise pa.ArrowInvalid("null is not a JSON object, as a record must be")
    try:
        table = pyarrow.json.read_json(
            pa.BufferReader(block),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(block) + 1),
            pyarrow.json.ParseOptions(explicit_schema=schema),
        )
    except pa.ArrowInvalid:
        if max(map(len, texts)) < _LONG_RECORD_BYTES:
            raise
        return _read_in_python(texts)
    return table.to_struct_array().combine_chunks()


def _read_in_python(texts: list[bytes]) -> pa.StructArray:
    """As `_read`, for records that are too long for Arrow's parser."""
    try:
        objects = [json.loads(text.decode()) for text in texts if text.strip()]
        rows = pa.array(objects)
    except (ValueError, TypeError, OverflowError) as error:
        raise pa.ArrowInvalid(f"{error!s:.200}") from error
    if not pa.types.is_struct(rows.type):
        raise pa.ArrowInvalid("a record must be a JSON object")
    # Arrow takes true among floats for 1.0.
    _refuse_rounding(objects, rows.type, "")
    return rows


def _has_null_record(block: bytes) -> bool:
    """Before version 27, pyarrow crashes on one, or takes it for a record with no values.

    Outside text, a null that follows a closing brace can only be at the top level.
    """
    values = b"}" + block.lstrip(codecs.BOM_UTF8)
    return bool(_NULL_RECORD.search(values) and _NULL_RECORD.search(_STRING.sub(b'""', values)))


def _check_object(text: bytes, where: str) -> None:
    def integer(digits: str) -> None:
        if not -(2**63) <= int(digits) < 2**63:
            raise DataError(
                f"{where} holds {digits}, which would lose digits; put it in quotes, or give --text"
            )

    try:
        value = json.loads(text, parse_int=integer) if text.strip() else {}
    except json.JSONDecodeError as error:
        raise DataError(f"{where} is not JSON: {error.msg}") from error
    if not isinstance(value, dict):
        raise DataError(f"{where} is not a JSON object, as a record must be")


def _without_times(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_struct(kind):
        return pa.struct([(field.name, _without_times(field.type)) for field in kind])
    if pa.types.is_list(kind):
        return pa.list_(_without_times(kind.value_type))
    return pa.string() if pa.types.is_timestamp(kind) else kind


def _has_huge_doubles(values: pa.Array) -> bool:
    if pa.types.is_struct(values.type):
        return any(map(_has_huge_doubles, values.flatten()))
    if pa.types.is_list(values.type):
        return _has_huge_doubles(values.flatten())
    return values.type == pa.float64() and (
        (pc.max(pc.abs(values)).as_py() or 0) >= _MAY_LOSE_DIGITS
    )


def _refuse_rounding(values: Iterable[Any], kind: pa.DataType, path: str) -> None:
    for value in values:
        if isinstance(value, dict):
            for name, member in value.items():
                _refuse_rounding([member], kind.field(name).type, f"{path}.{name}")
        elif isinstance(value, list):
            _refuse_rounding(value, kind.value_type, path)
        elif isinstance(value, bool) and kind == pa.float64():
            raise DataError(f"{path[1:]} holds both numbers and booleans; spell it one way")
        elif kind == pa.float64() and _loses_digits(value):
            raise DataError(
                f"{path[1:]} holds {value}, which would lose digits as a float; "
                "write that field as text, in quotes, or give --text"
            )


def _loses_digits(value: object) -> bool:
    if isinstance(value, Decimal):
        return parsing.loses_digits(str(value))
    return isinstance(value, int) and abs(value) > _EXACT_IN_A_DOUBLE
