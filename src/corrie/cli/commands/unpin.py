"""`corrie unpin`."""

from __future__ import annotations

import click

from corrie.cli import options
from corrie.cli.output import emit
from corrie.store.admin.pinning import unpin


@click.command("unpin")
@options.store
@options.announcer
def command(store: str, announcer: str | None) -> None:
    """Let consumers go on to the newest version, and print it."""
    emit(unpin(store, announcer=announcer))
