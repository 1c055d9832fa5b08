"""Events from a body of Arrow IPC. The kernels trust Arrow's offsets, so all are checked here."""

from __future__ import annotations

import struct
from itertools import accumulate
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from corrie.errors import DataError
from corrie.schema.arrow.types import extension_of, is_list
from corrie.sources.live.arrow_sizes import FILE_MAGIC, message_sizes
from corrie.sources.live.decompression import TooLarge, check_count
from corrie.stream.model.partials import Chunk

_MOST_EXPANSION = 16
"""Dictionaries, runs and views let a few bytes stand for many, and aggregating expands them."""
_CELL_BYTES = 8
_END_TO_END = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())


def arrow_events(body: bytes, origin: str, limit: int) -> Chunk:
    try:
        if any(size_bytes > limit for size_bytes in accumulate(message_sizes(body))):
            raise TooLarge(f"decompressed, the Arrow is over {limit:,} bytes")
        table = _checked_table(body, limit)
    except (pa.ArrowException, ValueError, OSError, struct.error, OverflowError) as error:
        raise DataError(f"the body is not sound Arrow IPC: {error!s:.300}") from None
    return Chunk(table, origin=origin)


def _checked_table(body: bytes, limit: int) -> pa.Table:
    opener = pa.ipc.open_file if body.startswith(FILE_MAGIC) else pa.ipc.open_stream
    reader = opener(body, options=pa.ipc.IpcReadOptions(use_threads=False))
    batches = reader
    if isinstance(reader, pa.ipc.RecordBatchFileReader):
        batches = map(reader.get_batch, range(reader.num_record_batches))
    checked, rows, expanded_bytes = [], 0, 0
    for batch in batches:
        batch.validate()
        rows += batch.num_rows
        check_count(rows, limit)
        # The size is checked first, because full validation reads the text of every view.
        expanded_bytes += sum(map(_expanded_bytes, batch.columns))
        if expanded_bytes > (most := limit * _MOST_EXPANSION):
            raise TooLarge(
                f"with its repeated values spelled out, the Arrow is over {most:,} bytes"
            )
        batch.validate(full=True)
        checked.append(batch)
    return pa.Table.from_batches(checked, reader.schema)


def _expanded_bytes(array: Any) -> int:
    """An upper bound on its decoded size. Only the buffers' lengths have been validated."""
    kind = array.type
    if extension_of(kind) is not None:
        return _expanded_bytes(array.storage)
    size_bytes = len(array) * _CELL_BYTES
    if kind in _END_TO_END:
        return size_bytes + int(array.get_total_buffer_size())
    if types.is_dictionary(kind):
        values = array.dictionary
        if (lengths := _lengths(values)) is not None:
            return size_bytes + _expanded_bytes(values) + _total(lengths.take(array.indices))
        return size_bytes + _expanded_bytes(values) + len(array) * _widest(values)
    if types.is_run_end_encoded(kind):
        return size_bytes + _expanded_bytes(array.values) + len(array) * _widest(array.values)
    if types.is_list_view(kind) or types.is_large_list_view(kind):
        values = array.values
        return size_bytes + _expanded_bytes(values) + _total(array.sizes) * _widest(values)
    if is_list(kind) or types.is_map(kind):
        return size_bytes + _expanded_bytes(array.values)
    if types.is_struct(kind) or types.is_union(kind):
        return size_bytes + sum(_expanded_bytes(array.field(i)) for i in range(kind.num_fields))
    lengths = _lengths(array)
    return size_bytes + (len(array) * _widest(array) if lengths is None else _total(lengths))


def _widest(values: Any) -> int:
    """An upper bound on the size of any one value."""
    if (lengths := _lengths(values)) is not None:
        return int(pc.max(pc.abs(lengths)).as_py() or 0) + _CELL_BYTES
    kind = values.type
    if kind.num_fields or types.is_dictionary(kind) or extension_of(kind) is not None:
        return _expanded_bytes(values)
    return 1 if types.is_null(kind) or types.is_boolean(kind) else int(kind.byte_width)


def _lengths(array: Any) -> Any:
    """The length of each value of a text or binary array, and `None` for any other array."""
    if array.type in (pa.string_view(), pa.binary_view()):
        # A view is four 32-bit words, of which the first is its length.
        words = pa.Array.from_buffers(pa.int32(), 4 * len(array), [None, array.buffers()[1]])
        return pc.list_element(pa.FixedSizeListArray.from_arrays(words, 4), 0)
    if array.type in _END_TO_END:
        return pc.binary_length(array)
    return None


def _total(lengths: Any) -> int:
    return int(pc.sum(pc.abs(lengths.cast(pa.float64(), safe=False))).as_py() or 0)
