"""`corrie schema`."""

from __future__ import annotations

import click

from corrie.cli import options
from corrie.cli.output import emit
from corrie.cli.reading import announced_header, load
from corrie.engine.blobs.header import aliases_in
from corrie.schema.text import format_schemas
from corrie.tools.codegen import python_source


@click.command("schema")
@options.store
@options.version
@click.option("--python", is_flag=True, help="Print typed classes that read and write the data.")
@click.option("--stored", is_flag=True, help="Print the names that Java sees, with any aliases.")
def command(store: str, version: int | None, python: bool, stored: bool) -> None:
    """Print the schemas, in Hollow's text form or as Python classes."""
    if python:
        emit(python_source(load(store, version)).rstrip())
        return
    header = announced_header(store) if version is None else None
    found = header or load(store, version)
    schemas = aliases_in(found.tags).all_stored(found.schemas) if stored else found.schemas
    emit(format_schemas(schemas).rstrip())
