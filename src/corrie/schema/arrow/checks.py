"""What Arrow conversions share: plain encodings, exact casts, and refusals that show a value."""

from __future__ import annotations

import reprlib

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from corrie.errors import DataError
from corrie.schema.arrow.types import STORED_AS_THEIR_STORAGE, extension_of, is_bytes, is_text

_BRIEF = reprlib.Repr()
_BRIEF.maxstring = _BRIEF.maxother = 80


def plain(column: pa.Array) -> pa.Array:
    """The same values with no dictionary, runs or extension, and with 64-bit offsets for text."""
    kind = column.type
    if types.is_dictionary(kind):
        return plain(column.dictionary).take(column.indices)
    if types.is_run_end_encoded(kind):
        return plain(pc.run_end_decode(column))
    if extension_of(kind) in (*STORED_AS_THEIR_STORAGE, "arrow.uuid"):
        return plain(column.storage)
    if extension_of(kind) == "arrow.bool8":
        return column.storage.cast(pa.bool_())
    if is_text(kind):
        return column.cast(pa.large_string())
    if is_bytes(kind):
        return column.cast(pa.large_binary())
    return column


def struct_of(children: dict[str, pa.Array], like: pa.Array) -> pa.Array:
    """A struct that is null wherever `like` is."""
    if not children:
        return pa.Array.from_buffers(pa.struct([]), len(like), [like.is_valid().buffers()[1]])
    mask = like.is_null() if like.null_count else None
    return pa.StructArray.from_arrays(list(children.values()), list(children), mask=mask)


def refuse(column: pa.Array, bad: pa.Array, where: str, cause: str) -> None:
    """Raises for the first value of `column` for which `bad` is true."""
    if bad.true_count:
        raise _refusal(column, pc.index(bad, True).as_py(), where, cause)


def wrong_type(column: pa.Array, where: str, wanted: str) -> DataError:
    row = pc.index(column.is_valid(), True).as_py()
    cause = (
        f"of Arrow type {column.type}, but the field holds {wanted}; cast the column, or change "
        "the field's type in its class or with alter=True (--alter)"
    )
    return _refusal(column, row, where, cause)


def exactly(column: pa.Array, kind: pa.DataType, where: str, cause: str) -> pa.Array:
    """A cast that loses nothing, or else a refusal of the first value that does not survive it."""
    try:
        return column.cast(kind)
    except pa.ArrowInvalid:
        pass
    # Arrow does not say which row failed, so halve the range until one is left.
    start, stop = 0, len(column)
    while stop - start > 1:
        middle = (start + stop) // 2
        try:
            column[start:middle].cast(kind)
            start = middle
        except pa.ArrowInvalid:
            stop = middle
    raise _refusal(column, start, where, cause)


def _refusal(column: pa.Array, row: int, where: str, cause: str) -> DataError:
    value = column[row]
    if types.is_duration(column.type):
        shown = f"{value.value} {column.type.unit}"
    elif types.is_temporal(column.type):  # Python's types cannot hold every such value.
        shown = column.slice(row, 1).cast(pa.string())[0].as_py()
    else:
        shown = _BRIEF.repr(value.as_py())
    return DataError(f"{where} is {shown}, {cause}")
