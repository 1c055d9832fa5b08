"""`corrie schema`."""

from __future__ import annotations

import click

from corrie.cli import options
from corrie.cli.output import emit
from corrie.cli.reading import announced_header, load
from corrie.schema.text import format_schemas


@click.command("schema")
@options.store
@options.version
def command(store: str, version: int | None) -> None:
    """Print the schemas, in Hollow's text form."""
    header = announced_header(store) if version is None else None
    emit(format_schemas((header or load(store, version)).schemas).rstrip())
