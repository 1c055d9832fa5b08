"""The interface of a rollup database. docs/rollup-database.md describes the tables.

Rows are passed as columns of plain values, in which a time is ISO 8601 text, a decimal is text,
and a list is JSON. One thread uses a `Database` at a time. Any number of them may share the tables,
because each transaction first locks the save number. So saves are serial, and are numbered in
commit order.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, TypeAlias

from corrie.errors import CorrieError
from corrie.stream.model.partials import IdempotencyKey, PartitionEpoch, Reject

FORMAT_VERSION = 1
STAMP = "_save"

Columns: TypeAlias = Mapping[str, Sequence[Any]]
ColumnType: TypeAlias = Literal[
    "boolean", "integer", "float", "decimal", "text", "time", "json", "bytes"
]


class DatabaseError(CorrieError):
    """The database of a pipeline failed, or does not fit its rollups."""


class Unavailable(DatabaseError):
    """The database is locked, full or unreachable, so trying again may work."""


class Locked(Unavailable):
    """Another connection holds a lock that the transaction needs."""


class Queued(Locked):
    """Another writer in this process holds the lock, which does not count as an outage."""


@dataclass(frozen=True)
class Layout:
    name: str
    columns: Mapping[str, ColumnType | None]
    """A type is `None` until an event has shown it. An integer column may later become a float."""
    key: tuple[str, ...]
    """It is empty for a table that is only appended to."""
    time: str | None
    has_sketches: bool = False


@dataclass(frozen=True)
class RowFilter:
    """The rows of a rollup's table that meet all of its conditions."""

    after_save: int = 0
    buckets: tuple[str, str] | None = None
    """The first bucket, and the one after the last."""
    keys: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    """The values that each of these key columns may have."""


class Snapshot(Protocol):
    """The database at one moment."""

    database_id: str
    last_save: int

    def descriptions(self) -> dict[str, str]:
        """The stored description of each table."""

    def positions(self) -> dict[str, str]:
        """The saved position of each source."""

    def published_save(self, version: int) -> int:
        """The save that `record_published` last stored for this version, or 0."""

    def rows(self, table: str, names: Sequence[str], chosen: RowFilter) -> Iterator[Columns]: ...

    def bucket_range(self, table: str) -> tuple[str, str] | None:
        """The first and the last bucket that has a row."""


class Transaction(Snapshot, Protocol):
    def ensure_table(self, layout: Layout) -> None:
        """Creates the table, or adds the columns that it lacks."""

    def describe(self, table: str, description: str) -> None: ...

    def states(
        self, layout: Layout, names: Sequence[str], keys: Columns
    ) -> Iterator[tuple[Any, ...]]:
        """Yields the key and these state columns of each matching row. `keys` may be buckets."""

    def sizes(self, layout: Layout, buckets: Sequence[str]) -> list[int]:
        """Counts the rows in each bucket. A table without a time column is one bucket."""

    def put(self, layout: Layout, rows: Columns) -> None:
        """Replaces the rows with these keys whole, leaving other columns null."""

    def delete(self, layout: Layout, start: int | None = None, end: int | None = None) -> None:
        """Deletes from `start` to before `end`, which are whole seconds in microseconds."""

    def raise_epoch(self, source: str) -> tuple[int, str | None]:
        """Raises the source's epoch, and returns it with the position."""

    def advance(self, condition: PartitionEpoch) -> bool:
        """Moves a source's position, or returns False if its position or epoch has changed."""

    def insert_keys(self, keys: Sequence[IdempotencyKey]) -> set[str]:
        """Stores the keys, and returns those that were already stored."""

    def record_published(self, version: int, save: int) -> None:
        """Records that a version is still correct at a later save than its tag says."""

    def add_rejects(self, rejects: Sequence[Reject], time: str) -> None: ...

    def last_sequence(self, writer: str) -> int | None:
        """The writer's last committed sequence: 0 if it has none, `None` if it may be purged."""

    def record_save(self, writer: str, sequence: int) -> None:
        """Makes this transaction the save `last_save + 1`, and stores the writer's sequence."""


class Database(Protocol):
    name: str

    def transaction(self) -> AbstractContextManager[Transaction]:
        """Commits durably when the block ends. After an error, it may or may not have committed."""

    def snapshot(self) -> AbstractContextManager[Snapshot]: ...

    def check_in_place(self) -> None:
        """Raises if the database was deleted or replaced while open. Any thread may call it."""

    def close(self) -> None: ...
