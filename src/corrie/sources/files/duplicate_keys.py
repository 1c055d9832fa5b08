"""Finding the lines of a key that has two different records, once the producer has refused it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from corrie.sources.files.opening import DataFile
from corrie.sources.files.table import FileTable


def explain_repeat(table: FileTable, key: Sequence[str]) -> str | None:
    """None if the repeated key is that of a nested type."""
    counts = Counter(found for _, batch in table.batches() for found in _keys(batch, key))
    seen: dict[Any, tuple[DataFile, int, dict[str, Any]]] = {}
    rows: Counter[str] = Counter()
    for file, batch in table.batches():
        for position, found in enumerate(_keys(batch, key)):
            if counts[found] > 1:
                row, (record,) = rows[file.name] + position, batch.slice(position, 1).to_pylist()
                first_file, first_row, first = seen.setdefault(found, (file, row, record))
                for name in (it for it in record if repr(record[it]) != repr(first[it])):
                    shown = ", ".join(f"{a} = {b!s:.60}" for a, b in zip(key, found, strict=True))
                    return (
                        f"{first_file.rows.where(first_row)} of {first_file.name} and "
                        f"{file.rows.where(row)}{f' of {file.name}' * (file != first_file)} have "
                        f"the same key ({shown}), but {name} is {first[name]!r:.60} in one and "
                        f"{record[name]!r:.60} in the other; give each key once"
                    )
        rows[file.name] += batch.num_rows
    return None


def _keys(batch: pa.RecordBatch, key: Sequence[str]) -> Iterator[tuple[Any, ...]]:
    return zip(*(_at(batch, path).to_pylist() for path in key), strict=True)


def _at(batch: pa.RecordBatch, path: str) -> pa.Array:
    """A stored path may go on into a value, as `name.value` does."""
    steps = [path] if path in batch.schema.names else path.removesuffix("!").split(".")
    values = batch.column(steps[0])
    for step in steps[1:]:
        if pa.types.is_struct(values.type):
            values = pc.struct_field(values, step)
    if pa.types.is_nested(values.type) or pa.types.is_floating(values.type):
        return pa.array(map(repr, values.to_pylist()), pa.string())  # Hashable, and NaN is NaN.
    return values
