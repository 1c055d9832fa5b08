"""Casts the Arrow columns that a plan reads to the few types that `ArrowBatch` loads.

An event must give the same result whether it arrives as Arrow or as a Python object.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import pyarrow as pa
from pyarrow import types

from corrie.errors import DataError
from corrie.schema.arrow.rows import open_arrow
from corrie.schema.arrow.types import extension_of, is_list, is_text
from corrie.stream.compiler.program import Path
from corrie.stream.kernels.batches import ArrowBatch
from corrie.stream.kernels.kinds import Kinds
from corrie.stream.model.plan import Plan

BATCH_ROWS = 65_536

_INTEGER = r"0|-?[1-9]\d{0,17}"
_SPELLINGS = {
    Kinds.INT: _INTEGER,
    Kinds.BOOL: "(?i:true|false)",
    Kinds.REAL: rf"{_INTEGER}|-?(0|[1-9]\d*)?\.\d+([eE][-+]?\d+)?|[1-9][eE][-+]\d+|(?i:nan)",
}


def arrow_batches(data: object, plan: Plan, is_untyped: bool = False) -> Iterator[ArrowBatch]:
    """With `is_untyped`, text may spell a number or a boolean, as in a CSV file."""
    try:
        for whole in open_arrow(data):
            for start in range(0, whole.num_rows, BATCH_ROWS):
                batch = whole.slice(start, BATCH_ROWS)
                columns = [
                    loadable_column(batch, path, path in plan.decimal_paths) for path in plan.paths
                ]
                for i, (form, texts) in enumerate(columns):
                    if is_untyped and form == "string" and _is_guessed(plan, plan.paths[i], texts):
                        columns[i] = "untyped", texts
                yield ArrowBatch(batch.num_rows, columns)
    except pa.ArrowException as error:
        raise DataError(f"the Arrow input cannot be read: {error}") from error


def loadable_column(batch: pa.RecordBatch, path: Path, is_decimal: bool) -> tuple[str, Any]:
    """With `is_decimal`, decimals become text, since floats would lose their digits."""
    array = _select(batch, path)
    if is_decimal and array is not None and types.is_decimal(array.type):
        return "string", array.cast(pa.string())
    if is_decimal and array is not None and array.type == pa.float32():
        return "string", array.cast(pa.string())  # As a double, 19.99 would be 19.989999771.
    return _loadable(array)


def _select(batch: pa.RecordBatch, path: Path) -> pa.Array | None:
    names = batch.schema.names
    for name in (".".join(map(str, path)), path[0]):
        if names.count(name) > 1:
            raise DataError(f"the input has two columns named {name}; rename one")
    # A flat file has no other way to hold `request.path` than as a column of that name.
    if path[0] not in names:
        flat_name = ".".join(map(str, path))
        return batch.column(flat_name) if flat_name in names else None
    array = batch.column(path[0])
    for step in path[1:]:
        if types.is_struct(array.type) and isinstance(step, str):
            if (position := array.type.get_field_index(step)) < 0:
                return None
            array = array.flatten()[position]
        elif types.is_map(array.type) and is_text(array.type.key_type) == isinstance(step, str):
            array = _compute().map_lookup(array, pa.scalar(step, array.type.key_type), "last")
        elif is_list(array.type) and isinstance(step, int):
            array = _element(array, step)
        else:
            return None
    return array


def _element(lists: Any, index: int) -> Any:
    if types.is_fixed_size_list(lists.type):
        lists = lists.cast(pa.large_list(lists.type.value_field))
    compute = _compute()
    is_long = compute.greater(compute.list_value_length(lists), index)
    positions = compute.add(lists.offsets[: len(lists)].cast(pa.int64()), index)
    return lists.values.take(compute.if_else(is_long, positions, pa.scalar(None, pa.int64())))


def _loadable(array: Any) -> tuple[str, pa.Array | None]:
    if array is None or types.is_null(kind := array.type):
        return "absent", None
    if types.is_dictionary(kind):
        # The values are cast first, since Arrow cannot decode those of Polars, which are views.
        form, values = _loadable(array.dictionary)
        return form, None if values is None else values.take(array.indices)
    if types.is_run_end_encoded(kind):
        return _loadable(_compute().run_end_decode(array))
    if extension_of(kind) == "arrow.uuid":
        return "string", pa.array([it and str(it) for it in array.to_pylist()], pa.string())
    if extension_of(kind) is not None:
        return _loadable(array.storage)
    if types.is_timestamp(kind):
        return "timestamp", array
    if types.is_date(kind):
        return "timestamp", array.cast(pa.timestamp("ms"))
    if types.is_duration(kind):
        per_milli = {"s": 1e-3, "ms": 1.0, "us": 1e3, "ns": 1e6}[kind.unit]
        counts = array.cast(pa.int64()).cast(pa.float64(), safe=False)
        return "double", _compute().divide(counts, per_milli)
    if types.is_decimal(kind):
        return "double", array.cast(pa.string()).cast(pa.float64())
    if kind == pa.uint64():
        return "uint64", array
    for test, loadable in (
        (is_text, pa.string()),
        (types.is_integer, pa.int64()),
        (types.is_floating, pa.float64()),
        (types.is_boolean, pa.bool_()),
    ):
        if test(kind):
            return str(loadable), array if kind == loadable else array.cast(loadable)
    return "opaque", _compute().if_else(array.is_valid(), True, pa.scalar(None, pa.bool_()))


def _is_guessed(plan: Plan, path: Path, texts: Any) -> bool:
    """Whether to parse a text column as numbers or booleans.

    The way the rollups use it decides first, then its fixed type, and last these values.
    """
    node = plan.program.inputs[path]
    if plan.is_decimal(node):
        return False
    if node in plan.program.used_as_number or node in plan.program.used_as_text:
        return node in plan.program.used_as_number
    allowed, fixed = plan.stored_kinds(path)
    if fixed or not allowed:
        return not fixed & Kinds.TEXT
    return any(
        _compute().all(_compute().match_substring_regex(texts, f"^({pattern})$")).as_py()
        for kind, pattern in _SPELLINGS.items()
        if kind & allowed
    )


def _compute() -> Any:
    # This import is late because it is slow, and the usual columns do not need it.
    import pyarrow.compute

    return pyarrow.compute
