"""Columns of Parquet and Arrow files as text, for `--text` and for stored fields that are text."""

from __future__ import annotations

from collections.abc import Collection, Iterator

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from corrie.errors import DataError


def as_text(values: pa.Array, path: str, text: Collection[str]) -> pa.Array:
    """The values, with text at each of the dotted paths in `text`."""
    if not any(f"{it}.".startswith(f"{path}.") for it in text):
        return values
    kind = values.type
    if types.is_dictionary(kind):
        return as_text(values.dictionary_decode(), path, text)
    if types.is_struct(kind):
        children = [
            as_text(child, f"{path}.{field.name}", text)
            for field, child in zip(kind, values.flatten(), strict=True)
        ]
        return pa.StructArray.from_arrays(children, kind.names, mask=values.is_null())
    if _is_list(kind):
        lengths = pa.concat_arrays([pa.array([0], pa.int32()), _lengths(values)])
        elements = as_text(values.flatten(), path, text)
        return pa.ListArray.from_arrays(pc.cumulative_sum(lengths), elements, mask=values.is_null())
    if path not in text:
        return values
    if isinstance(kind, pa.UuidType):
        return pa.array([it and str(it) for it in values.to_pylist()], pa.string())
    try:
        spelt = values.cast(pa.string())
    except pa.ArrowException:
        raise DataError(f"{path} is {kind}, which cannot be kept as text") from None
    # Arrow writes as many decimals as the unit has, even if they are all zero.
    return pc.replace_substring_regex(spelt, r"\.0+$", "") if types.is_time(kind) else spelt


def leaves(values: pa.Array, path: str) -> Iterator[tuple[str, pa.Array]]:
    """The plain values inside a column, each with its dotted path."""
    if types.is_struct(values.type):
        for field, child in zip(values.type, values.flatten(), strict=True):
            yield from leaves(child, f"{path}.{field.name}")
    elif _is_list(values.type):
        yield from leaves(values.flatten(), path)
    else:
        yield path, values


def needs_text(kind: pa.DataType) -> bool:
    """Whether a stored field that is text takes values of this type without `--text`."""
    return bool(types.is_time(kind) or kind == pa.uint64() or isinstance(kind, pa.JsonType))


def _is_list(kind: pa.DataType) -> bool:
    return bool(types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind))


def _lengths(lists: pa.Array) -> pa.Array:
    return lists.value_lengths().cast(pa.int32()).fill_null(0)
