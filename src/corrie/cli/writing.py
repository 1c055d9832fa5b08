"""What the commands that publish have in common."""

from __future__ import annotations

from corrie.cli.output import change_counts, changes_text, emit, say
from corrie.engine.state import State
from corrie.producer import Producer
from corrie.store.announcement import read_announcement
from corrie.store.head import published_head
from corrie.store.opening import open_store


def require_published(store: str) -> None:
    """A producer would create the store, so a misspelt name must be caught first."""
    with open_store(store) as opened:
        published_head(opened)


def report(store: str, producer: Producer, before: State | None, *, dry_run: bool) -> None:
    """The version goes to stdout, unless this was a dry run, and what changed to stderr."""
    state, cycle = producer.state, producer.last_cycle
    assert state is not None and cycle is not None
    summary = changes_text(change_counts(before, state)) if cycle.changed else "no change"
    if dry_run:
        say(f"dry run, nothing written; {summary}")
        return
    emit(state.version)
    say(summary)
    with open_store(store) as opened:
        announcement = read_announcement(opened)
    if announcement is not None and announcement.pinned:
        say(f"consumers stay at {announcement.version} until `corrie unpin`")
