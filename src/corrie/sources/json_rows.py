"""Parses JSON into batches of rows, each batch with the types that its own values have.

Arrow does the parsing, and two of its guesses are undone: text that looks like a time stays text,
and an integer that a double would round is refused.
"""

from __future__ import annotations

import codecs
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TextIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from corrie.errors import DataError

_BLOCK_BYTES = 1 << 20
_EXACT_IN_A_DOUBLE = 2**53
_NOT_SPACE = re.compile(r"\S")


def json_lines_rows(path: Path) -> Iterator[pa.StructArray]:
    with path.open("rb") as file:
        if file.read(3) != codecs.BOM_UTF8:
            file.seek(0)
        first = 1
        while lines := file.readlines(_BLOCK_BYTES):
            yield from _parse(lines, "line", first)
            first += len(lines)


def json_rows(path: Path) -> Iterator[pa.StructArray]:
    """Reads an array of objects, or objects one after another."""
    with path.open(encoding="utf-8-sig") as file:
        first, block, size = 1, [], 0
        for text in _Scanner(file).records():
            block.append(text.encode() + b"\n")
            size += len(text)
            if size >= _BLOCK_BYTES:
                yield from _parse(block, "record", first)
                first, block, size = first + len(block), [], 0
        yield from _parse(block, "record", first)


def _parse(texts: list[bytes], unit: str, first: int) -> Iterator[pa.StructArray]:
    block = b"".join(texts)
    if not block.strip():
        return
    try:
        rows = _read(block, None)
    except pa.ArrowInvalid as error:
        for number, text in enumerate(texts, first):
            _check_object(text, f"{unit} {number}")
        cause = re.sub(r"^JSON parse error: | in row \d+$", "", str(error))
        raise DataError(f"{unit}s {first} to {first + len(texts) - 1}: {cause}") from error
    if (plain := _without_times(rows.type)) != rows.type:
        rows = _read(block, pa.schema(plain))
    rows.validate(full=True)
    if _has_huge_doubles(rows):
        _refuse_rounding((json.loads(text) for text in texts if text.strip()), rows.type, "")
    yield rows


def _read(block: bytes, schema: pa.Schema | None) -> pa.StructArray:
    table = pyarrow.json.read_json(
        pa.BufferReader(block),
        pyarrow.json.ReadOptions(use_threads=False, block_size=len(block) + 1),
        pyarrow.json.ParseOptions(explicit_schema=schema),
    )
    return table.to_struct_array().combine_chunks()


def _check_object(text: bytes, where: str) -> None:
    def integer(digits: str) -> None:
        if not -(2**63) <= int(digits) < 2**63:
            raise DataError(f"{where} holds {digits}, which would lose digits; put it in quotes")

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
        (pc.max(pc.abs(values)).as_py() or 0) >= _EXACT_IN_A_DOUBLE
    )


def _refuse_rounding(values: Iterable[Any], kind: pa.DataType, path: str) -> None:
    for value in values:
        if isinstance(value, dict):
            for name, member in value.items():
                _refuse_rounding([member], kind.field(name).type, f"{path}.{name}")
        elif isinstance(value, list):
            _refuse_rounding(value, kind.value_type, path)
        elif isinstance(value, int) and kind == pa.float64() and abs(value) > _EXACT_IN_A_DOUBLE:
            raise DataError(
                f"{path[1:]} holds {value}, which would lose digits as a float; "
                "write that field as text, in quotes"
            )


class _Scanner:
    """Finds where each record of a JSON document ends, holding a block of it at a time."""

    def __init__(self, file: TextIO) -> None:
        self._file = file
        self._decoder = json.JSONDecoder()
        self._text = ""
        self._position = 0
        self._count = 0

    def records(self) -> Iterator[str]:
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
                    f"neither ',' nor ']' follows record {self._count}; the file may be cut short"
                )
        if self._peek():
            raise DataError("more text follows the array; keep all records in one array")

    def _peek(self) -> str:
        while not (found := _NOT_SPACE.search(self._text, self._position)):
            if not self._read_more():
                return ""
        self._position = found.start()
        return found.group()

    def _skip(self, mark: str) -> bool:
        found = self._peek() == mark
        self._position += found
        return found

    def _value(self) -> str:
        self._peek()
        self._count += 1
        while True:
            try:
                _, end = self._decoder.raw_decode(self._text, self._position)
            except json.JSONDecodeError as error:
                if not self._read_more():
                    raise DataError(f"record {self._count} is not JSON: {error.msg}") from error
            else:
                start, self._position = self._position, end
                return self._text[start:end]

    def _read_more(self) -> bool:
        rest = self._text[self._position :]
        # Doubling keeps the retries over one huge record linear.
        more = self._file.read(max(_BLOCK_BYTES, len(rest)))
        self._text, self._position = rest + more, 0
        return bool(more)
