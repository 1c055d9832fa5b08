"""The keys that `take` is given: an array from Arrow, NumPy or a data frame, or any iterable."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import time
from typing import Any

import pyarrow as pa

from corrie.engine.arrow.taking import find_array, find_each
from corrie.engine.base.memory import Buffer
from corrie.engine.indexes.key_index import KeyIndex
from corrie.engine.indexes.keys import KeyCodec
from corrie.engine.storage import ordinals
from corrie.errors import UsageError
from corrie.schema.schemas import FieldType
from corrie.schema.shapes import LogicalKind, Scalar, Shape, is_kind

_EXACT_FLOATS = 2.0**53
_TEXTS = (pa.string(), pa.large_string(), pa.string_view())


def find_all(index: KeyIndex, codec: KeyCodec, keys: Any) -> Buffer:
    try:
        column = _as_arrow(keys)
    except pa.ArrowException:  # As for a pandas column of mixed objects.
        column = None
    if column is None:
        return find_each(index, codec, _as_objects(keys))
    if pa.types.is_struct(column.type):
        return find_each(index, codec, _rows(column, codec))
    plain = _as_stored(column, codec)
    if plain is None:
        return find_each(index, codec, key_values(column, codec.parts[0].shape))
    return ordinals.concatenate([find_array(index, chunk) for chunk in plain.chunks if len(chunk)])


def _as_arrow(keys: Any) -> Any:
    if isinstance(keys, pa.ChunkedArray):
        return keys
    if hasattr(keys, "__arrow_c_array__"):
        return pa.chunked_array([pa.array(keys)])
    if hasattr(keys, "__arrow_c_stream__"):
        return pa.chunked_array(keys)
    if getattr(keys, "ndim", 0) == 1 and getattr(keys.dtype, "kind", "O") in "iufUM":
        return pa.chunked_array([pa.array(keys)])
    return None


def _as_objects(keys: Any) -> Iterable[Any]:
    dimensions = getattr(keys, "ndim", 1)
    if isinstance(keys, str | bytes) or not isinstance(keys, Iterable) or dimensions == 0:
        raise UsageError("take needs a list or an array of keys; use table[key] for one")
    if dimensions == 2 and hasattr(keys, "__array__"):
        return (tuple(row) if len(row) > 1 else row[0] for row in keys.__array__().tolist())
    return keys


def _as_stored(column: Any, codec: KeyCodec) -> Any:
    """The column in the form that is looked up without Python objects, if there is one."""
    shape = codec.parts[0].shape
    if len(codec.parts) > 1 or not isinstance(shape, Scalar):
        return None
    if pa.types.is_dictionary(column.type):
        kind = column.type.value_type
        kind = pa.large_string() if kind in _TEXTS else kind  # Arrow cannot pick from views.
        column = column.cast(pa.dictionary(column.type.index_type, kind)).cast(kind)
    if shape.type in (FieldType.INT, FieldType.LONG):
        return _integers(column)
    is_text = shape.type is FieldType.STRING and column.type in _TEXTS
    return column.cast(pa.large_string()) if is_text else None


def _integers(column: Any) -> Any:
    if pa.types.is_floating(column.type):
        import pyarrow.compute as pc

        # pandas makes floats of an integer column as soon as one value is missing.
        reals = column.cast(pa.float64())
        is_exact = pc.and_(pc.equal(pc.floor(reals), reals), pc.less(pc.abs(reals), _EXACT_FLOATS))
        return pc.if_else(is_exact, reals, None).cast(pa.int64())
    try:
        return column.cast(pa.int64()) if pa.types.is_integer(column.type) else None
    except pa.ArrowInvalid:
        return None


def key_values(column: Any, shape: Shape) -> list[Any]:
    """Wide integers may come as decimals, and times as text, which is how `to_arrow` gives some."""
    if is_kind(shape, LogicalKind.WIDE_INTEGER) and pa.types.is_floating(column.type):
        column = _integers(column)
    values: list[Any] = column.to_pylist()
    if is_kind(shape, LogicalKind.WIDE_INTEGER) and pa.types.is_decimal(column.type):
        return [int(it) if it is not None and it == int(it) else it for it in values]
    if is_kind(shape, LogicalKind.TIME) and column.type in _TEXTS:
        return [text and _time(text) for text in values]
    return values


def _time(text: str) -> time | str:
    """Text that is not a time stays text, and so matches no record."""
    try:
        return time.fromisoformat(text)
    except ValueError:
        return text


def _rows(frame: Any, codec: KeyCodec) -> list[Any]:
    """A data frame's columns are the key's parts: by name if it has them all, else in order."""
    names, wanted = frame.type.names, [part.name for part in codec.parts]
    if not set(wanted) <= set(names) and len(names) != len(wanted):
        raise UsageError(f"the keys have the columns {names}, but the key is {wanted}")
    columns = dict(zip(names, frame.flatten(), strict=True))
    chosen = wanted if set(wanted) <= set(names) else names
    parts = [
        key_values(columns[name], it.shape) for name, it in zip(chosen, codec.parts, strict=True)
    ]
    return list(zip(*parts, strict=True)) if len(parts) > 1 else list(parts[0])
