"""`corrie get`."""

from __future__ import annotations

import click

from corrie.cli import options
from corrie.cli.output import emit
from corrie.cli.reading import key_parts, key_value, load_table
from corrie.engine.plain import to_json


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
    parts = key_parts(table)
    if len(key) != len(parts):
        fields = ", ".join(part.name for part in parts)
        raise click.UsageError(f"the key of {type_name} is ({fields}), but got: {' '.join(key)}")
    values = tuple(map(key_value, parts, key))
    emit(to_json(table[values if len(values) > 1 else values[0]]).decode())
