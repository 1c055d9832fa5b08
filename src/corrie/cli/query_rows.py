"""A query's result as values that `to_json` spells the way it spells a record's."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from corrie.errors import DataError

_BATCH_ROWS = 10_000
_MONTH_DAYS = 30


def plain_rows(result: Any) -> Iterator[list[Any]]:
    for batch in result.to_batches(_BATCH_ROWS):
        columns = map(_column, batch.schema.names, batch.columns)
        yield from map(list, zip(*columns, strict=True))


def _column(name: str, column: Any) -> list[Any]:
    try:
        return _plain(column.to_pylist(), column.type)
    except (OverflowError, ValueError) as error:
        raise DataError(
            f"the column {name!r} has a value that Python cannot hold ({error}); cast it to VARCHAR"
        ) from error


def _plain(values: list[Any], kind: Any) -> list[Any]:
    from pyarrow import types

    def each(convert: Any) -> list[Any]:
        return [None if value is None else convert(value) for value in values]

    if types.is_map(kind):
        return each(lambda pairs: _map(pairs, kind))
    if types.is_struct(kind):
        return each(lambda row: {it.name: _plain([row[it.name]], it.type)[0] for it in kind})
    if types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
        return each(lambda members: _plain(members, kind.value_type))
    if types.is_decimal(kind) and kind.scale == 0:  # A sum of integers comes as a decimal.
        return each(int)
    if types.is_time(kind):
        return each(lambda time: time.isoformat())
    return each(_duration) if types.is_interval(kind) else values


def _map(pairs: list[tuple[Any, Any]], kind: Any) -> Any:
    """A list of pairs where the keys cannot be those of a JSON object."""
    keys = _plain([key for key, _ in pairs], kind.key_type)
    items = _plain([item for _, item in pairs], kind.item_type)
    entries = zip(keys, items, strict=True)
    return list(entries) if kind.key_type.num_fields else dict(entries)


def _duration(interval: Any) -> timedelta:
    days = interval.months * _MONTH_DAYS + interval.days
    return timedelta(days=days, microseconds=interval.nanoseconds // 1000)
