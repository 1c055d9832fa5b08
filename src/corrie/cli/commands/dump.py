"""`corrie dump`."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from typing import Any

import click

from corrie.cli import options
from corrie.cli.reading import load_table
from corrie.engine.tables.table import Table
from corrie.engine.views.plain import to_json
from corrie.tools.csv_lines import record_lines
from corrie.tools.keys import sort_key

_BATCH_ROWS = 65_536


@click.command("dump")
@options.store
@click.argument("type_name", metavar="TYPE")
@click.option(
    "--format",
    type=click.Choice(["jsonl", "csv", "parquet"]),
    default="jsonl",
    show_default=True,
    help="What to print.",
)
@options.raw
@options.version
def command(store: str, type_name: str, format: str, raw: bool, version: int | None) -> None:
    """Print all records of a type, in key order."""
    if format == "parquet" and sys.stdout.isatty():
        raise click.UsageError("Parquet is binary; send it to a file with > FILE")
    table = load_table(store, version, type_name)
    order = _key_order(table)
    if format == "parquet":
        _write_parquet(table, order)
    elif format == "csv":
        records = map(table.records().__getitem__, order)
        sys.stdout.buffer.writelines(record_lines(table.reader.shape.members, records, raw=raw))
    else:
        sys.stdout.buffer.writelines(line + b"\n" for line in _lines(table, order))


def _key_order(table: Table[Any]) -> Sequence[int]:
    """Positions in `table.records()`, which has every record even if Java repeated a key."""
    if not table.schema.key:
        return range(len(table.records()))
    keys = list(table.keys_at(table.data.by_name[table.schema.name].ordinals()))
    if set(map(type, keys)) not in ({int}, {str}):
        keys = list(map(sort_key, keys))
    return sorted(range(len(keys)), key=keys.__getitem__)


def _lines(table: Table[Any], order: Sequence[int]) -> Iterator[bytes]:
    return map(to_json, map(table.records().__getitem__, order))


def _write_parquet(table: Table[Any], order: Sequence[int]) -> None:
    import pyarrow as pa
    import pyarrow.parquet

    rows = table.to_arrow()
    try:
        with pyarrow.parquet.ParquetWriter(sys.stdout.buffer, rows.schema) as writer:
            for start in range(0, len(order), _BATCH_ROWS):
                writer.write(rows.take(pa.array(order[start : start + _BATCH_ROWS])))
    except pa.ArrowException as error:
        raise click.ClickException(f"Parquet cannot hold {table.schema.name}: {error}") from error
