"""What the commands that publish have in common."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from corrie.cli.changes import changes_text
from corrie.cli.output import emit, emit_json, say
from corrie.engine.state import State
from corrie.errors import CorrieError, DataError, SchemaError, UsageError
from corrie.producer import Producer
from corrie.store.backends.opening import open_store
from corrie.store.format.announcement import read_announcement
from corrie.store.format.head import published_head
from corrie.tools.comparing import change_counts


def require_published(store: str) -> None:
    """A producer would create the store, so a misspelt name must be caught first."""
    with open_store(store) as opened:
        published_head(opened)


@contextmanager
def removing_new_store_on_error(store: str) -> Iterator[None]:
    """If the input is refused, removes the directories that a producer created in the block."""
    path = Path(os.path.abspath(os.path.expanduser(store)))
    made = [] if "://" in store else [it for it in (path, *path.parents) if not it.exists()]
    try:
        yield
    except (DataError, SchemaError, UsageError):
        with suppress(OSError):
            if made and os.listdir(path) == ["corrie"]:
                for file in (path / "corrie").iterdir():
                    file.unlink()
                for folder in (path / "corrie", *made):
                    folder.rmdir()
        raise


@contextmanager
def as_failed_cycle(producer: Producer) -> Iterator[None]:
    """A source that fails before its cycle starts must show in the heartbeat too.

    Otherwise consumers would take the producer for alive, and their old data for current.
    """
    failures = producer.metrics().failures
    try:
        yield
    except CorrieError:
        if producer.metrics().failures == failures:
            with producer.update():
                raise
        raise


def report(
    store: str, producer: Producer, before: State | None, *, dry_run: bool, as_json: bool
) -> None:
    """The version goes to stdout, unless this was a dry run, and what changed to stderr."""
    state, cycle = producer.state, producer.last_cycle
    assert state is not None and cycle is not None
    counts = change_counts(before, state) if cycle.changed else {}
    summary = changes_text(counts) if cycle.changed else "no change"
    if as_json:
        version = None if dry_run else str(state.version)
        emit_json({"version": version, "changed": cycle.changed, "changes": counts})
    elif not dry_run:
        emit(state.version)
    if dry_run:
        say(f"dry run, nothing written; {summary}")
        return
    say(summary)
    if cycle.changed:
        return  # The producer itself has warned of any pin.
    with open_store(store) as opened:
        announcement = read_announcement(opened)
    if announcement is not None and announcement.pinned:
        say(f"consumers stay at {announcement.version} until `corrie unpin`")
