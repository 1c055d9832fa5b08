"""`corrie get`."""

from __future__ import annotations

import click

from corrie.cli import options
from corrie.cli.output import emit_record
from corrie.cli.reading import load_table, typed_key


# Unknown options are let through so that a key may be negative.
@click.command("get", context_settings={"ignore_unknown_options": True})
@options.store
@click.argument("type_name", metavar="TYPE")
@click.argument("key", nargs=-1, required=True)
@options.version
def command(store: str, type_name: str, key: tuple[str, ...], version: int | None) -> None:
    """Print one record as JSON.

    Give one KEY for each field of the type's key.
    """
    table = load_table(store, version, type_name)
    emit_record(table[typed_key(table, key)])
