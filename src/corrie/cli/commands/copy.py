"""`corrie copy`."""

from __future__ import annotations

import sys
from contextlib import closing
from datetime import timedelta

import click

from corrie.cli import options
from corrie.cli.output import emit, say
from corrie.cli.repeating import until_stopped
from corrie.store.admin.mirror import Copied, open_mirror
from corrie.store.admin.retention import Retention
from corrie.tools.sizes import size_text


@click.command("copy")
@click.argument("source", metavar="SRC")
@click.argument("target", metavar="DST")
@click.option("--follow", is_flag=True, help="Keep copying new versions, until stopped.")
@click.option("--poll", type=options.DURATION, default="1s", help="How often --follow asks SRC.")
@options.keep
@options.keep_for
@options.announcer
def command(
    source: str,
    target: str,
    follow: bool,
    poll: timedelta,
    keep: int | None,
    keep_for: timedelta | None,
    announcer: str | None,
) -> None:
    """Mirror a store, and print the version that the mirror announces.

    Only what DST lacks is copied, and it can be read all the while. --keep and --keep-for remove
    old versions from DST, as `corrie clean` does.
    """
    if not poll:
        raise click.BadParameter("it must be above 0", param_hint="--poll")
    with open_mirror(source, target, announcer, Retention.of(keep, keep_for)) as mirror:
        if not follow:
            _report(mirror.catch_up())
            return
        with until_stopped(), closing(mirror.follow(poll.total_seconds())) as changes:
            for copied in changes:
                _report(copied)


def _report(copied: Copied) -> None:
    emit(copied.version)
    sys.stdout.flush()
    say(f"copied {copied.blobs:,} blobs, {size_text(copied.size_bytes)}")
