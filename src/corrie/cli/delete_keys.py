"""The keys that a file or a query lists, for `publish --delete`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from corrie.engine.tables.table import Table
from corrie.errors import DataError
from corrie.schema.shapes import Member, Struct
from corrie.sources.files.table import FileTable
from corrie.sources.sql.query import Query
from corrie.tools.keys import key_parts, key_value


def listed_keys(source: FileTable | Query, shape: Struct, table: Table[Any]) -> Iterator[object]:
    """The source has the key's fields, nested or by their dotted names; others are ignored."""
    parts = key_parts(table)
    names = [name for part in parts for name in (part.name, part.name.partition(".")[0])]
    # A column with a dotted name is no field, so its type would be guessed.
    dotted = [Member(part.name, part.name, part.shape) for part in parts if "." in part.name]
    if isinstance(source, FileTable):
        source = replace(source, only=dict.fromkeys(names))
    for batch in source.read(Struct(shape.name, [*shape.members, *dotted], shape.key)):
        for row in batch.to_pylist():
            found = (_at(row, part.name, source.name) for part in parts)
            values = tuple(
                key_value(part, value) if isinstance(value, str) else value
                for part, value in zip(parts, found, strict=True)
            )
            yield values if len(values) > 1 else values[0]


def _at(row: Any, path: str, file_name: str) -> Any:
    if isinstance(row, dict):
        if path in row:
            return row[path]
        first, _, rest = path.partition(".")
        if first in row:
            return _at(row[first], rest, file_name)
    raise DataError(f"{file_name} lacks the key's field {path!r}; --delete needs all of them")
