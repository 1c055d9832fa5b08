"""`corrie pin`."""

from __future__ import annotations

import click

from corrie.cli import options
from corrie.cli.output import say
from corrie.store.admin.pinning import pin


@click.command("pin")
@options.store
@click.argument("version", type=options.VERSION)
@options.announcer
def command(store: str, version: int, announcer: str | None) -> None:
    """Hold all consumers at a version.

    The producer may go on publishing; consumers see none of it until `corrie unpin`.
    """
    pin(store, version, announcer=announcer)
    say(f"consumers are pinned to {version}")
