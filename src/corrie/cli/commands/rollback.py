"""`corrie rollback`."""

from __future__ import annotations

from datetime import timedelta

import click

from corrie.cli import options
from corrie.cli.writing import report, require_published
from corrie.producer import Producer
from corrie.store.errors import LockedError


@click.command("rollback")
@options.store
@click.argument("version", type=options.VERSION)
@click.option("--dry-run", is_flag=True, help="Say what would change, and write nothing.")
@options.wait
@options.announcer
@options.as_json
def command(
    store: str, version: int, dry_run: bool, wait: timedelta, announcer: str | None, as_json: bool
) -> None:
    """Publish an older version's content anew.

    It prints the new version. Beside a running producer, use `corrie pin` instead.
    """
    require_published(store)
    try:
        producer = Producer(store, dry_run=dry_run, wait=wait.total_seconds(), announcer=announcer)
    except LockedError as error:
        raise LockedError(
            f"{error}. To move consumers back while it runs, use `corrie pin STORE {version}`"
        ) from error
    with producer:
        before = producer.state
        producer.rollback(version)
        report(store, producer, before, dry_run=dry_run, as_json=as_json)
