"""`corrie watch`."""

from __future__ import annotations

import sys
from concurrent.futures import Future
from contextlib import suppress
from datetime import timedelta

import click

from corrie.cli import options
from corrie.cli.changes import changes_text
from corrie.cli.output import emit, emit_json, say, version_text
from corrie.consumer import Consumer
from corrie.engine.state import State
from corrie.tools.comparing import change_counts


@click.command("watch")
@options.store
@click.option("--count", type=click.IntRange(1), help="Stop after this many new versions.")
@click.option(
    "--wait", type=options.DURATION, default="0s", help="Wait this long for the first version."
)
@click.option("--poll", type=options.DURATION, help="How often to ask the store.")
@click.option("--announcer", metavar="URL", help="Also listen for announcements on this channel.")
@options.as_json
def command(
    store: str,
    count: int | None,
    wait: timedelta,
    poll: timedelta | None,
    announcer: str | None,
    as_json: bool,
) -> None:
    """Print a line for each new version, with what changed.

    It runs until Ctrl-C. Versions that come faster than it polls share a line.
    """
    done: Future[None] = Future()
    printed = 0

    def report(old: State, new: State) -> None:
        nonlocal printed
        if done.done():
            return
        try:
            _print(old, new, as_json)
        except Exception as error:
            done.set_exception(error)
        else:
            printed += 1
            if printed == count:
                done.set_result(None)

    with Consumer(
        store,
        timeout=wait.total_seconds(),
        poll=None if poll is None else poll.total_seconds(),
        announcer=announcer,
    ) as consumer:
        consumer.subscribe(report)
        with suppress(KeyboardInterrupt):
            say(f"watching from version {consumer.version}")
            done.result()


def _print(old: State, new: State, as_json: bool) -> None:
    counts = change_counts(old, new)
    if as_json:
        versions = {"version": version_text(new.version), "previous": version_text(old.version)}
        emit_json({**versions, "changes": counts})
    else:
        emit(f"{new.version}  {changes_text(counts)}")
    sys.stdout.flush()
