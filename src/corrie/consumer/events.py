"""What a consumer tells its listeners.

A listener is a callable that takes one event, and picks those it wants with `match`. It runs in the
refreshing thread and holds the refresh up. What it raises is logged, and changes nothing.

A refresh reports `RefreshStarted` and `Planned`; `BlobFetched` and `BlobApplied` for each blob; and
`RefreshSucceeded` or `RefreshFailed`. After a blob that is bad or gone, it plans again. A poll that
finds nothing new reports nothing, and one that cannot read the store only `RefreshFailed`.
"""

from __future__ import annotations

from dataclasses import dataclass

from corrie.engine.state import State

__all__ = [
    "BlobApplied",
    "BlobFetched",
    "BlobRejected",
    "Event",
    "Planned",
    "RefreshFailed",
    "RefreshStarted",
    "RefreshSucceeded",
]


@dataclass(frozen=True)
class Event:
    held: int | None
    """The version before the refresh; `None` in the first load."""
    target: int | None
    """The version to reach; `None` if the store did not say."""


@dataclass(frozen=True)
class RefreshStarted(Event):
    pass


@dataclass(frozen=True)
class Planned(Event):
    blobs: tuple[str, ...]
    size_bytes: int | None
    """`None` for a single delta, which is fetched without asking for its size."""


@dataclass(frozen=True)
class BlobFetched(Event):
    """A blob was read, and its checksum holds."""

    name: str
    seconds: float


@dataclass(frozen=True)
class BlobApplied(Event):
    """Readers do not see the version that it gives unless that is the target."""

    name: str
    kind: str
    """`"snapshot"`, `"delta"` or `"reversedelta"`."""
    version: int
    seconds: float


@dataclass(frozen=True)
class BlobRejected(Event):
    name: str
    error: Exception


@dataclass(frozen=True)
class RefreshSucceeded(Event):
    state: State
    seconds: float


@dataclass(frozen=True)
class RefreshFailed(Event):
    """The state held stays."""

    error: Exception
