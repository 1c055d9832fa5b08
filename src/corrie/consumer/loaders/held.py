"""The values that pass between a refresher and its loader."""

from __future__ import annotations

from typing import NamedTuple

from corrie.engine.state import State
from corrie.store.format.announcement import Announcement
from corrie.store.format.position import Checkpoint, Position


class Target(NamedTuple):
    """The version that a refresh moves to."""

    version: int
    chain: str | None = None
    """The id of its chain. `None` if that is not known, as in a store that Java writes."""
    is_announced: bool = False
    """False for a version that the user asked for."""


class Held(NamedTuple):
    """All that a consumer has and knows. The refresher owns one; a loader returns the next."""

    state: State | None = None
    chain: str | None = None
    """The id of the state's chain, which changes when a store is published afresh."""
    announcement: Announcement | None = None
    """The newest that has been seen. It may be ahead of the state."""
    manifest_serial: int | None = None
    """Of the manifest that a shared state was mapped from. `None` for a private state."""
    position: Position | None = None
    """How far into a database's log the state is known to be. The refresher sets it."""

    def is_at(self, target: Target) -> bool:
        is_same_version = self.state is not None and self.state.version == target.version
        return is_same_version and not self.is_other_chain(target.chain)

    def state_having(self, wanted: Position) -> State | None:
        position = self.position
        return self.state if position is not None and position.has_reached(wanted) else None

    def is_other_chain(self, chain: str | None) -> bool:
        """Whether `chain` is known not to be the state's. Even an equal version then differs."""
        return len({chain, self.chain} - {None}) > 1

    def with_announcement(self, seen: Announcement | None) -> Held:
        """An announcement that is provably a stale copy is ignored."""
        if seen is None or (self.announcement and seen.is_older_than(self.announcement)):
            return self
        return self._replace(announcement=seen)

    def positioned_after(self, before: Held) -> Held:
        """An announcement gives its position only to the version that it announces."""
        seen, state, position = self.announcement, self.state, None
        if seen is not None and self.is_at(Target(seen.version, seen.chain)):
            checkpoint = Checkpoint.in_metadata(seen.metadata)
            position = None if checkpoint is None else checkpoint.position
        elif state and before.state and state.state_tag == before.state.state_tag:
            position = before.position
        return self if position == self.position else self._replace(position=position)
