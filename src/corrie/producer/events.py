"""What a producer tells its listeners.

A listener is a callable that takes one event, and picks those it wants with `match`. It runs in the
cycle's thread, except for `SnapshotEnded`. It must not start a cycle or close the producer.
What it raises is logged, and changes nothing.

A cycle reports `CycleStarted` and `Populated`; then `NoChange`, or else `Staged`,
`IntegrityChecked`, `Validated`, `Published` and `Announced`; and always `CycleEnded`.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from corrie.schema.schemas import Schemas

__all__ = [
    "Announced",
    "CycleEnded",
    "CycleStarted",
    "Event",
    "IntegrityChecked",
    "ModelReady",
    "NoChange",
    "Populated",
    "Published",
    "Restored",
    "SnapshotEnded",
    "Staged",
    "Validated",
]


@dataclass(frozen=True)
class Event:
    version: int | None
    """The new version from `Staged` on. Before that it is the current one, if there is any."""
    seconds: float
    """How long the step took."""


@dataclass(frozen=True)
class Restored(Event):
    """The newest committed version was loaded."""


@dataclass(frozen=True)
class ModelReady(Event):
    """The schemas are decided, and the stored records are indexed for deduplication."""

    schemas: Schemas
    roots: frozenset[str]


@dataclass(frozen=True)
class CycleStarted(Event):
    pass


@dataclass(frozen=True)
class Populated(Event):
    counts: Mapping[str, tuple[int, int]]
    """Records added and removed, by type."""


@dataclass(frozen=True)
class NoChange(Event):
    pass


@dataclass(frozen=True)
class Staged(Event):
    """The blobs were written on this host, and read back into the new state."""

    sizes: Mapping[str, int]
    """Bytes by blob name."""


@dataclass(frozen=True)
class IntegrityChecked(Event):
    pass


@dataclass(frozen=True)
class Validated(Event):
    failures: tuple[str, ...]
    """The rules that were broken. If there are any, the cycle ends here."""


@dataclass(frozen=True)
class Published(Event):
    """The blobs are in the store, and the version is committed."""


@dataclass(frozen=True)
class Announced(Event):
    pin: int | None
    """The version that consumers stay at instead, if they are pinned."""


@dataclass(frozen=True)
class CycleEnded(Event):
    """`version` is the producer's current one, and `seconds` cover the whole cycle."""

    error: BaseException | None


@dataclass(frozen=True)
class SnapshotEnded(Event):
    """A background snapshot is in the store, or failed and will be tried for a later version."""

    size_bytes: int
    error: BaseException | None
