"""What sources give a pipeline, and the partial aggregates that workers make of it.

Partials are saved in one transaction with their source's position, so the position always matches
the saved rows.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from corrie.errors import UsageError
from corrie.stream.kernels.batches import Rows
from corrie.stream.kernels.groups import Groups
from corrie.stream.model.definitions import Part, RollupPart

MAX_REJECTS = 10_000
"""The rejects table keeps only this many, although all are counted."""
_REJECT_BYTES = 512


class Reject(NamedTuple):
    reason: str
    event: str
    source: str | None = None


@dataclass(frozen=True)
class Advance:
    """A source's move from one position to the next. `start` is `None` at its beginning."""

    source: str
    start: str | None
    end: str


@dataclass(frozen=True)
class Chunk:
    """What a source has read in one step. It is saved in one transaction, with its advance."""

    events: Iterable[object] | Any
    advance: Advance | None = None
    unreadable: Sequence[Reject] = ()
    origin: str | None = None
    """Where the events came from, as the rejects table shows it."""
    is_untyped: bool = False
    """Whether text may spell numbers and booleans, as in a CSV file."""


@dataclass(frozen=True)
class IdempotencyKey:
    """A condition on a save: the events count only if no earlier save had this key."""

    key: str
    keep_seconds: float | None
    """How long the database keeps the key. `None` means for ever."""

    @property
    def identity(self) -> Hashable:
        return self.key


@dataclass(frozen=True)
class PartitionEpoch:
    """A condition on a save: the events count only if their source is still in this epoch.

    A reader raises the epoch when it acquires a source, which fences off the previous reader.
    """

    advance: Advance
    epoch: int

    @property
    def identity(self) -> Hashable:
        return self.advance.source, self.epoch


@dataclass(frozen=True, eq=False)
class Replacement:
    """A condition on a save: the events take the place of a range's rows, or else do not count."""

    parts: frozenset[str]
    start_micros: int
    end_micros: int

    @property
    def identity(self) -> Hashable:
        return self


SaveCondition: TypeAlias = IdempotencyKey | PartitionEpoch | Replacement


class Receipt(Future[bool]):
    """Resolves once the events are durable, to whether their condition held.

    The counts of events are available at once.
    """

    events = 0
    """This includes the rejected ones."""
    rejected = 0
    first_reason: str | None = None

    def describe(self, partials: Partials) -> None:
        self.events, self.rejected = partials.events, partials.rejected
        self.first_reason = partials.rejects[0].reason if partials.rejects else None


class Partials:
    """What some events add up to: groups for each `Rollup`, and rows for each `Records`."""

    def __init__(self, parts: Sequence[Part]) -> None:
        self.contents: list[Groups | Rows] = [
            Groups(part.measures.accumulators)
            if isinstance(part, RollupPart)
            else Rows(len(part.columns))
            for part in parts
        ]
        self.events = 0
        self.rejected = 0
        self.rejects: list[Reject] = []
        self.skipped = 0
        self.first_skip: str | None = None
        """Why a measure skipped the first of those values."""
        self.missed = 0
        """The lookups that found no record."""
        self.advances: dict[str, Advance] = {}

    def __bool__(self) -> bool:
        return bool(self.events or self.advances)

    @property
    def rows(self) -> int:
        return sum(content.count for content in self.contents) + len(self.rejects)

    @property
    def size_bytes(self) -> int:
        return sum(it.size_bytes for it in self.contents) + _REJECT_BYTES * len(self.rejects)

    def take_over(self, other: Partials) -> None:
        """Adds `other` and may take its memory, so `other` must be cleared before it is reused."""
        self.extend_advances(other.advances.values())
        for i, (own, more) in enumerate(zip(self.contents, other.contents, strict=True)):
            if not own.count:
                self.contents[i], other.contents[i] = more, own
        self.add(other)

    def extend_advances(self, advances: Iterable[Advance]) -> None:
        extended = {}
        for advance in advances:
            before = self.advances.get(source := advance.source)
            if before is not None and before.end != advance.start:
                raise UsageError(f"a chunk of {source} does not start where the last one ended")
            extended[source] = Advance(source, (before or advance).start, advance.end)
        self.advances |= extended

    def add(self, other: Partials) -> None:
        """Adds the events of `other` without changing it."""
        for own, more in zip(self.contents, other.contents, strict=True):
            if more.count:
                own.merge(more)  # type: ignore[arg-type]
        self.events += other.events
        self.rejected += other.rejected
        self.skipped += other.skipped
        self.first_skip = self.first_skip or other.first_skip
        self.missed += other.missed
        self.rejects += other.rejects[: MAX_REJECTS - len(self.rejects)]

    def clear(self) -> None:
        for content in self.contents:
            content.clear()
        self.events = self.rejected = self.skipped = self.missed = 0
        self.rejects, self.first_skip, self.advances = [], None, {}
