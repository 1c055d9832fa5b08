"""What a producer or a consumer has done so far, as one plain object.

A `Meter` counts as the work goes on, and costs a few additions a step. Sizes and ages are worked
out only when someone asks for the `Metrics`.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, TypeAlias

from corrie.runtime import env

if TYPE_CHECKING:
    from corrie.engine.state import State

Role: TypeAlias = Literal["producer", "consumer", "pipeline", "replicator"]

_CYCLE_START_TAG = "hollow.metric.cycle.start"


@dataclass(frozen=True)
class Timing:
    """How often a step ran, and for how long."""

    count: int = 0
    total_seconds: float = 0.0
    last_seconds: float = 0.0
    max_seconds: float = 0.0


@dataclass(frozen=True)
class Metrics:
    """The figures at one moment. `dataclasses.asdict` makes plain data of them."""

    role: Role
    store: str
    version: int | None
    age_seconds: float | None
    """Since the cycle that made this version began, if the version's tags tell."""
    successes: int
    """Cycles of a producer, or refreshes that moved a consumer."""
    failures: int
    consecutive_failures: int
    records: Mapping[str, int]
    """By type."""
    bytes: Mapping[str, int]
    """Held in memory, by type."""
    durations: Mapping[str, Timing]
    """By step."""


class Meter:
    """Counts for one producer or consumer.

    It takes no lock: one thread at a time may report outcomes, or times for one step, and any
    thread may read.
    """

    def __init__(self, role: Role, store: str) -> None:
        self._role: Role = role
        self._store = store
        self._successes = 0
        self._failures = 0
        self._consecutive_failures = 0
        self._durations: dict[str, Timing] = {}

    def succeeded(self) -> None:
        self._successes += 1
        self.recovered()

    def recovered(self) -> None:
        """Ends a run of failures, when an attempt found that there was nothing to do."""
        self._consecutive_failures = 0

    def failed(self) -> None:
        self._failures += 1
        self._consecutive_failures += 1

    def observe(self, step: str, seconds: float) -> None:
        old = self._durations.get(step) or Timing()
        self._durations[step] = Timing(
            old.count + 1, old.total_seconds + seconds, seconds, max(old.max_seconds, seconds)
        )

    @contextmanager
    def timing(self, step: str) -> Iterator[None]:
        """Observes how long the block takes, unless it raises."""
        start = env.monotonic()
        yield
        self.observe(step, env.monotonic() - start)

    def read(self, state: State | None) -> Metrics:
        sizes = {} if state is None else state.sizes()
        return Metrics(
            role=self._role,
            store=self._store,
            version=None if state is None else state.version,
            age_seconds=None if state is None else age_seconds(state.tags),
            successes=self._successes,
            failures=self._failures,
            consecutive_failures=self._consecutive_failures,
            records={name: size.records for name, size in sizes.items()},
            bytes={name: size.bytes for name, size in sizes.items()},
            durations=self._durations.copy(),
        )


def published_at(tags: Mapping[str, str]) -> float | None:
    """When a version's cycle began, in seconds from the epoch."""
    try:
        return int(tags[_CYCLE_START_TAG]) / 1000
    except (KeyError, ValueError):
        return None


def age_seconds(tags: Mapping[str, str]) -> float | None:
    start = published_at(tags)
    # The producer's clock may be ahead of this host's.
    return None if start is None else max(0.0, env.time() - start)
