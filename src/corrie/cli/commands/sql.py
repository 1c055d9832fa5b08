"""`corrie sql`."""

from __future__ import annotations

import sys
from typing import Any

import click

from corrie.cli import options
from corrie.cli.changes import value_text
from corrie.cli.csv_output import write_csv
from corrie.cli.output import emit, emit_table, printable
from corrie.cli.query_rows import plain_rows
from corrie.cli.reading import load
from corrie.engine.views.plain import to_json
from corrie.tools.querying import sql

_MOST_SHOWN = 1000


@click.command("sql")
@options.store
@click.argument("query")
@click.option(
    "--format",
    type=click.Choice(["table", "jsonl", "csv"]),
    help="A table on a terminal, and JSON Lines in a pipe, unless given.",
)
@options.as_json
@options.raw
@options.version
def command(
    store: str, query: str, format: str | None, as_json: bool, raw: bool, version: int | None
) -> None:
    """Run a DuckDB query, in which each type is a table."""
    result = sql(load(store, version), query)
    names = _distinct(result.column_names)
    format = "jsonl" if as_json else format or ("table" if sys.stdout.isatty() else "jsonl")
    if format == "csv":
        write_csv(names, plain_rows(result), raw=raw)
    elif format == "jsonl":
        for row in plain_rows(result):
            emit(to_json(dict(zip(names, row, strict=True))).decode())
    else:
        _print_table(names, result)


def _print_table(names: list[str], result: Any) -> None:
    from pyarrow import types

    rows = [
        [printable(value) if isinstance(value, str) else value_text(value) for value in row]
        for row in plain_rows(result[:_MOST_SHOWN])
    ]
    kinds = enumerate(result.schema.types)
    right = [at for at, kind in kinds if types.is_integer(kind) or types.is_floating(kind)]
    emit_table(rows, right, list(map(printable, names)))
    if len(result) > _MOST_SHOWN:
        click.echo(f"and {len(result) - _MOST_SHOWN:,} more rows; --format jsonl has all", err=True)


def _distinct(names: list[str]) -> list[str]:
    """A join can give two columns one name, and JSON would keep only the last."""
    found: list[str] = []
    for name in names:
        while name in found:
            name += "_"
        found.append(name)
    return found
