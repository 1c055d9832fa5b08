"""Arrow's parser, for the JSON that it is known to read rightly and in little memory.

It must give the types that a plan would, and raises `NeedsPlan` wherever the two could differ.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json
from pyarrow import types

from corrie.errors import DataError
from corrie.schema.limits import MAP_KEYS, MAX_RECORD_KEYS, MAX_TYPED_DEPTH
from corrie.schema.shapes import Struct
from corrie.sources.files.values import arrow_text, json_values
from corrie.sources.files.values.arrow_merging import unified
from corrie.sources.files.values.json_builders import BATCH_CELLS
from corrie.sources.files.values.json_planning import MAX_TYPES, TREE_LEVELS

_KEY = re.compile(rb'"(?<!\\")((?:[^"\\]++|\\.)*+)"\s*+:')
_STRING = re.compile(rb'"[^"]*+"')
_AS_BRACES = bytes.maketrans(b"[]", b"{}"), bytes(set(range(256)) - set(b'{}[]"'))
_DOUBTFUL = "|".join(
    [
        r"(?:\A|\})\s*null",  # Before version 27, pyarrow crashes on null as a record.
        r"\[\s*null",  # It can lose the nulls at the front of a list.
        r"\d[eE]-0*(?:[3-9]\d\d|\d{4,})\s*[,\]}]|\.0{20}",  # It reads a tiny number as zero.
    ]
)


class NeedsPlan(Exception):
    """The records have to be surveyed, and read by a plan."""


class PlainParser:
    """Files that are published together share one."""

    def __init__(self) -> None:
        self._last: pa.Schema | None = None
        self._all: pa.DataType = pa.null()
        self._long_paths: set[str] = set()
        """Where there are integers that a double would round."""
        self._double_paths: set[str] = set()

    def start_file(self) -> None:
        """So that the second pass parses each block as the first did, and meets no new doubt."""
        self._last = None

    def parse(self, texts: list[bytes], shape: Struct | None) -> pa.StructArray:
        block = b"".join(texts)
        if pc.match_substring_regex(pa.scalar(block), _DOUBTFUL).as_py():
            raise NeedsPlan
        try:
            rows = self._rows(block, len(texts))
            rows.validate(full=True)
        except (pa.ArrowException, DataError, UnicodeError):
            raise NeedsPlan from None
        if self._may_lose_digits(rows) or (shape and not json_values.fits(rows.type, shape)):
            raise NeedsPlan
        return rows

    def _rows(self, block: bytes, row_count: int) -> pa.StructArray:
        if self._last is not None:
            with suppress(pa.ArrowInvalid):  # Most blocks have the types of the one before.
                return _read(block, self._last)
        # The parser makes a column for each key, and recurses for each level.
        key_count = len(set(_KEY.findall(block)))
        if (key_count > MAP_KEYS and key_count * row_count > BATCH_CELLS) or _is_deep(block):
            raise NeedsPlan
        rows = _read(block, None)
        self._last = pa.schema(plain := _without_times(rows.type))
        self._all = unified(self._all, plain, "")
        if self._all.num_fields > MAX_RECORD_KEYS or len(list(_types(self._all, ()))) > MAX_TYPES:
            raise NeedsPlan
        return rows if plain == rows.type else _read(block, self._last)

    def _may_lose_digits(self, rows: pa.StructArray) -> bool:
        for path, values in arrow_text.leaves(rows, ""):
            if values.type not in (pa.int64(), pa.float64()):
                continue
            largest = max(abs(it or 0) for it in pc.min_max(values).as_py().values())
            if values.type == pa.float64():
                self._double_paths.add(path)
                if largest >= json_values.MAY_LOSE_DIGITS:
                    return True
            elif largest > json_values.EXACT_IN_A_DOUBLE:
                self._long_paths.add(path)
        return not self._long_paths.isdisjoint(self._double_paths)


def _is_deep(block: bytes) -> bool:
    marks = block.replace(b"\\\\", b"").replace(b'\\"', b"").translate(*_AS_BRACES)
    braces = _STRING.sub(b"", marks.replace(b'""', b""))
    for _ in range(MAX_TYPED_DEPTH + 1):
        braces = braces.replace(b"{}", b"")
    return bool(braces)


def _types(kind: pa.DataType, names: tuple[str, ...]) -> Iterator[pa.DataType]:
    """The records and lists inside a type, unless one of them might be a map or JSON."""
    for field in map(kind.field, range(kind.num_fields)):
        if types.is_nested(field.type):
            path = (*names, field.name) if types.is_struct(kind) else names
            if field.type.num_fields > MAP_KEYS or path.count(field.name) >= TREE_LEVELS:
                raise NeedsPlan
            yield field.type
            yield from _types(field.type, path)


def _read(block: bytes, schema: pa.Schema | None) -> pa.StructArray:
    table = pyarrow.json.read_json(
        pa.BufferReader(block),
        pyarrow.json.ReadOptions(use_threads=False, block_size=len(block) + 1),
        pyarrow.json.ParseOptions(schema, None, "infer" if schema is None else "error"),
    )
    if not table.num_columns:
        raise NeedsPlan
    return table.to_struct_array().combine_chunks()


def _without_times(kind: pa.DataType) -> pa.DataType:
    """Text that looks like a time stays text."""
    if types.is_struct(kind):
        return pa.struct([(field.name, _without_times(field.type)) for field in kind])
    if types.is_list(kind):
        return pa.list_(_without_times(kind.value_type))
    return pa.string() if types.is_timestamp(kind) else kind
