"""Prints a result, which is an Arrow table."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import Any

import click

from corrie.cli import options
from corrie.cli.changes import value_text
from corrie.cli.output import emit, emit_csv, emit_table
from corrie.engine.views.plain import to_json
from corrie.errors import DataError
from corrie.runtime.printing import printable

_MAX_SHOWN = 1000
_BATCH_ROWS = 10_000
_MONTH_DAYS = 30

_format = click.option(
    "--format",
    type=click.Choice(["table", "jsonl", "csv"]),
    help="A table on a terminal, and JSON Lines in a pipe, unless given.",
)


def result_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the flags that `emit_result` takes."""
    return _format(options.as_json(options.raw(command)))


def emit_result(result: Any, format: str | None, as_json: bool, raw: bool) -> None:
    names = _distinct(result.column_names)
    format = "jsonl" if as_json else format or ("table" if sys.stdout.isatty() else "jsonl")
    if format == "csv":
        emit_csv(names, _plain_rows(result), raw=raw)
    elif format == "jsonl":
        for row in _plain_rows(result):
            emit(to_json(dict(zip(names, row, strict=True))).decode())
    else:
        _print_table(names, result)


def _print_table(names: list[str], result: Any) -> None:
    from pyarrow import types

    rows = [list(map(_cell_text, row)) for row in _plain_rows(result[:_MAX_SHOWN])]
    numbers = types.is_integer, types.is_floating, types.is_decimal
    right = [at for at, kind in enumerate(result.schema.types) if any(it(kind) for it in numbers)]
    emit_table(rows, right, list(map(printable, names)))
    if len(result) > _MAX_SHOWN:
        click.echo(f"and {len(result) - _MAX_SHOWN:,} more rows; --format jsonl has all", err=True)


def _cell_text(value: object) -> str:
    if isinstance(value, str):
        return printable(value)
    return value_text(value).strip('"')  # JSON quotes times and decimals.


def _distinct(names: list[str]) -> list[str]:
    """A join can give two columns one name, and JSON would keep only the last."""
    found: list[str] = []
    for name in names:
        while name in found:
            name += "_"
        found.append(name)
    return found


def _plain_rows(result: Any) -> Iterator[list[Any]]:
    """The result as values that `to_json` spells the way it spells a record's."""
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
