"""Arrow input: telling it from other input, and bringing it into the form that the engine reads.

This module imports pyarrow only once there is Arrow to read.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import TYPE_CHECKING

from corrie.errors import DataError
from corrie.schema.shapes import Struct

if TYPE_CHECKING:
    import pyarrow as pa

BATCH_ROWS = 32_768

_MAX_READ_AHEAD_BYTES = 64 << 20
_PANDAS_ROW_LABELS = re.compile(r"__index_level_\d+__")


def is_arrow(obj: object) -> bool:
    return hasattr(type(obj), "__arrow_c_stream__") or hasattr(type(obj), "__arrow_c_array__")


def open_arrow(obj: object) -> pa.RecordBatchReader:
    """A reader over anything that `is_arrow`, without the unnamed index of a pandas frame."""
    import pyarrow as pa

    try:
        if isinstance(obj, pa.RecordBatchReader):
            reader = obj
        elif isinstance(obj, pa.RecordBatch):  # Far quicker than through the C interface.
            reader = pa.RecordBatchReader.from_batches(obj.schema, [obj])
        elif isinstance(obj, pa.Table):
            reader = obj.to_reader()
        elif hasattr(obj, "__arrow_c_stream__"):
            reader = pa.RecordBatchReader.from_stream(obj)
        else:
            reader = pa.Table.from_batches([pa.record_batch(obj)]).to_reader()
    except pa.ArrowException as error:
        raise DataError(
            f"the {type(obj).__name__} cannot be read as an Arrow table: {error}"
        ) from error
    names = reader.schema.names
    kept = [i for i, name in enumerate(names) if not _PANDAS_ROW_LABELS.fullmatch(name)]
    if len(kept) == len(names):
        return reader
    schema = pa.schema([reader.schema.field(i) for i in kept])
    return pa.RecordBatchReader.from_batches(schema, (batch.select(kept) for batch in reader))


def telling_columns(
    reader: pa.RecordBatchReader, shape: Struct
) -> tuple[pa.Schema, pa.RecordBatchReader]:
    """The columns, with no type for a stored field that has only nulls, and all the rows again.

    pandas and readers of CSV guess the type of such a column. A long stream is taken at its word.
    """
    import pyarrow as pa

    empty = {member.name for member in shape.members}.intersection(reader.schema.names)
    seen, size_bytes = [], 0
    with _arrow_errors(shape.name):
        for batch in reader:
            seen.append(batch)
            size_bytes += batch.get_total_buffer_size()
            columns = zip(batch.schema.names, batch.columns, strict=True)
            empty -= {name for name, column in columns if column.null_count < len(column)}
            if not empty or (size_bytes > _MAX_READ_AHEAD_BYTES and len(seen) > 1):
                empty.clear()
                break
    if not any(map(len, seen)):
        empty.clear()
    fields = [pa.field(it.name, pa.null()) if it.name in empty else it for it in reader.schema]
    return pa.schema(fields, reader.schema.metadata), pa.RecordBatchReader.from_batches(
        reader.schema, chain(seen, reader)
    )


def row_batches(reader: pa.RecordBatchReader, type_name: str) -> Iterator[pa.StructArray]:
    """The rows as they are, at most `BATCH_ROWS` at a time."""
    with _arrow_errors(type_name):
        for batch in reader:
            for start in range(0, batch.num_rows, BATCH_ROWS):
                yield batch.slice(start, BATCH_ROWS).to_struct_array()


@contextmanager
def conformed(rows: pa.StructArray, shape: Struct, cut_fields: set[str]) -> Iterator[pa.Array]:
    """The rows in stored form (see columns.py), for a block that stages them.

    `cut_fields` gathers the fields that lost nanoseconds, so that each is warned of once.
    """
    from corrie.schema.arrow.columns import conform_struct
    from corrie.schema.arrow.times import warning_once

    with _arrow_errors(shape.name), warning_once(cut_fields):
        yield conform_struct(rows, shape)


@contextmanager
def _arrow_errors(type_name: str) -> Iterator[None]:
    import pyarrow as pa

    try:
        yield
    except pa.ArrowException as error:
        raise DataError(f"the Arrow input for {type_name} cannot be read: {error}") from error
