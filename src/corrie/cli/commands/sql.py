"""`corrie sql`."""

from __future__ import annotations

from typing import Any

import click

from corrie.cli import options
from corrie.cli.reading import load
from corrie.cli.results import emit_result, result_flags
from corrie.tools.querying import sql


@click.command("sql")
@options.store
@click.argument("query")
@result_flags
@options.version
def command(store: str, query: str, version: int | None, **flags: Any) -> None:
    """Run a DuckDB query, in which each type is a table."""
    emit_result(sql(load(store, version), query), **flags)
