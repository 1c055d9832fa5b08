"""The keys that `take` is given: an array from Arrow, NumPy or a data frame, or any iterable."""

from __future__ import annotations

from typing import Any

import pyarrow as pa

from corrie.engine import ordinals
from corrie.engine.key_index import KeyIndex
from corrie.engine.keys import KeyCodec
from corrie.engine.memory import Buffer
from corrie.engine.taking import find_array, find_each
from corrie.errors import UsageError
from corrie.schema.schemas import FieldType
from corrie.schema.shapes import Scalar


def find_all(index: KeyIndex, codec: KeyCodec, keys: Any) -> Buffer:
    if isinstance(keys, str | bytes):
        raise UsageError("take needs a list or an array of keys; use table[key] for one")
    column = _as_arrow(keys)
    if column is None:
        return find_each(index, codec, keys)
    if pa.types.is_struct(column.type):
        return find_each(index, codec, _rows(column, codec))
    plain = _as_stored(column, codec)
    if plain is None:
        return find_each(index, codec, column.to_pylist())
    return ordinals.concatenate([find_array(index, chunk) for chunk in plain.chunks if len(chunk)])


def _as_arrow(keys: Any) -> Any:
    if isinstance(keys, pa.ChunkedArray):
        return keys
    if hasattr(keys, "__arrow_c_array__"):
        return pa.chunked_array([pa.array(keys)])
    if hasattr(keys, "__arrow_c_stream__"):
        return pa.chunked_array(keys)
    if getattr(keys, "ndim", 0) == 1 and getattr(keys.dtype, "kind", "O") in "iuUM":
        return pa.chunked_array([pa.array(keys)])
    return None


def _as_stored(column: Any, codec: KeyCodec) -> Any:
    """The column in the form that is looked up without Python objects, if there is one."""
    shape = codec.parts[0].shape
    if len(codec.parts) > 1 or not isinstance(shape, Scalar):
        return None
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if shape.type in (FieldType.INT, FieldType.LONG) and pa.types.is_integer(column.type):
        try:
            return column.cast(pa.int64())
        except pa.ArrowInvalid:
            return None
    is_text = column.type in (pa.string(), pa.large_string(), pa.string_view())
    return column.cast(pa.large_string()) if shape.type is FieldType.STRING and is_text else None


def _rows(frame: Any, codec: KeyCodec) -> list[Any]:
    """A data frame's columns are the key's parts: by name if it has them all, else in order."""
    names, wanted = frame.type.names, [part.name for part in codec.parts]
    if not set(wanted) <= set(names) and len(names) != len(wanted):
        raise UsageError(f"the keys have the columns {names}, but the key is {wanted}")
    columns = dict(zip(names, frame.flatten(), strict=True))
    parts = [columns[name].to_pylist() for name in (wanted if set(wanted) <= set(names) else names)]
    return list(zip(*parts, strict=True)) if len(parts) > 1 else list(parts[0])
