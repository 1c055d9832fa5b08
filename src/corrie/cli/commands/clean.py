"""`corrie clean`."""

from __future__ import annotations

from datetime import timedelta

import click

from corrie.cli import options
from corrie.cli.output import emit, emit_json, say, version_text
from corrie.store.admin.retention import clean
from corrie.tools.sizes import size_text


@click.command("clean")
@options.store
@options.keep
@options.keep_for
@click.option("--dry-run", is_flag=True, help="List the files, and remove none.")
@options.as_json
def command(
    store: str, keep: int | None, keep_for: timedelta | None, dry_run: bool, as_json: bool
) -> None:
    """Remove old versions.

    A version stays if either limit wants it, and so does whatever the announced or pinned version
    needs. With no limit, only the leftovers of failed cycles go.
    """
    cleaned = clean(store, keep=keep, keep_for=keep_for, dry_run=dry_run)
    if as_json:
        emit_json({**vars(cleaned), "oldest_version": version_text(cleaned.oldest_version)})
    elif dry_run:
        for name in cleaned.names:
            emit(name)
    say(
        f"{'would remove' if dry_run else 'removed'} {len(cleaned.names):,} files, "
        f"{size_text(cleaned.size_bytes)}; the oldest version left is {cleaned.oldest_version}"
    )
