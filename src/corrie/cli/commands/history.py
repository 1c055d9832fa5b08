"""`corrie history`."""

from __future__ import annotations

import click

from corrie.cli import options
from corrie.cli.changes import COLOURS, emit_fields, fields_document, value_text
from corrie.cli.output import emit, emit_coloured
from corrie.cli.reading import load, typed_key
from corrie.engine.views.plain import to_json
from corrie.errors import NotFoundError
from corrie.store.backends.opening import open_store
from corrie.store.read.versions import log
from corrie.tools.histories import Revision, revisions


# Unknown options are let through so that a key may be negative.
@click.command("history", context_settings={"ignore_unknown_options": True})
@options.store
@click.argument("type_name", metavar="TYPE")
@click.argument("key", nargs=-1, required=True)
@click.option("--limit", type=click.IntRange(1), help="Look at only the newest so many versions.")
@options.version
@options.as_json
def command(
    store: str,
    type_name: str,
    key: tuple[str, ...],
    limit: int | None,
    version: int | None,
    as_json: bool,
) -> None:
    """Print each version that changed one record, newest first."""
    versions = log(store, limit=limit if version is None else None)
    newest = load(store, versions[0].version if version is None else version)
    versions = [info for info in versions if info.version <= newest.version][:limit]
    sought, count = typed_key(newest[type_name], key), 0
    with open_store(store) as opened:
        for revision in revisions(opened, newest, versions, type_name, sought):
            count += 1
            (_print_json if as_json else _print)(revision)
    if not count:
        raise NotFoundError(
            f"none of the {len(versions):,} versions has a {type_name} of key {' '.join(key)}"
        )


def _print(revision: Revision) -> None:
    time = f"{revision.time:%Y-%m-%d %H:%M:%S} UTC" if revision.time else "-"
    is_whole = revision.record is not None and not revision.fields
    emit_coloured(
        (f"{revision.version}  {time}  ", None),
        (revision.kind, COLOURS[revision.kind]),
        (f"  {value_text(revision.record)}" if is_whole else "", None),
    )
    emit_fields(revision.fields)


def _print_json(revision: Revision) -> None:
    document = {
        "version": str(revision.version),
        "time": revision.time,
        "kind": revision.kind,
        "record": revision.record,
        "fields": fields_document(revision.fields),
    }
    emit(to_json(document).decode())
