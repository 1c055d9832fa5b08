"""What a pipeline asks of its database. docs/rollup-database.md describes the tables.

Rows travel as columns, each a list of plain values: a time is ISO 8601 text, and a list JSON. One
thread uses a `Database` at a time. Any number of them may share the tables, since a transaction
first locks the save number: saves are serial, and their numbers follow the order of commits.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypeAlias

from corrie.errors import CorrieError
from corrie.stream.model.partials import IdempotencyKey, PartitionEpoch, Reject

FORMAT_VERSION = 1
STAMP = "_save"

Columns: TypeAlias = Mapping[str, Sequence[Any]]
ColumnType: TypeAlias = Literal["boolean", "integer", "float", "text", "time", "json", "bytes"]


class DatabaseError(CorrieError):
    """The database of a pipeline failed, or does not fit its rollups."""


class Unavailable(DatabaseError):
    """It is locked, full or out of reach, so trying again may work."""


class Locked(Unavailable):
    """Another connection holds a lock that the transaction needs."""


class Queued(Locked):
    """Another writer in this process holds the lock, which does not count as an outage."""


@dataclass(frozen=True)
class Layout:
    name: str
    columns: Mapping[str, ColumnType | None]
    """None while the events have not told. An integer column may later become a float."""
    key: tuple[str, ...]
    """Empty for a table that is only appended to."""
    time: str | None


class Snapshot(Protocol):
    """The database at one moment."""

    database_id: str
    last_save: int

    def descriptions(self) -> dict[str, str]:
        """By table."""

    def positions(self) -> dict[str, str]:
        """By source."""

    def published_save(self, version: int) -> int:
        """What `record_published` was last told of a version, or 0."""

    def changed(self, table: str, names: Sequence[str], after_save: int) -> Iterator[Columns]: ...


class Transaction(Snapshot, Protocol):
    def ensure_table(self, layout: Layout) -> None:
        """Makes the table, or adds the columns that it lacks."""

    def describe(self, table: str, description: str) -> None: ...

    def states(
        self, layout: Layout, names: Sequence[str], keys: Columns
    ) -> Iterator[tuple[Any, ...]]:
        """The key and these state columns of each row that matches; `keys` may be buckets alone."""

    def sizes(self, layout: Layout, buckets: Sequence[str]) -> list[int]:
        """How many rows each bucket has; the whole table is one, if it has no time."""

    def put(self, layout: Layout, rows: Columns) -> None:
        """Replaces the rows with these keys whole, leaving other columns null."""

    def delete(self, layout: Layout, before: str | None = None) -> None: ...

    def raise_epoch(self, source: str) -> tuple[int, str | None]:
        """Raises the source's epoch, and returns it with the position."""

    def advance(self, condition: PartitionEpoch) -> bool:
        """False if the source is not at the start of the move, or is in another epoch."""

    def insert_keys(self, keys: Sequence[IdempotencyKey]) -> set[str]:
        """Saves the keys, and returns those that it had already."""

    def record_published(self, version: int, save: int) -> None:
        """Notes that a version is true up to a later save than its tag says."""

    def add_rejects(self, rejects: Sequence[Reject], time: str) -> None: ...

    def last_sequence(self, writer: str) -> int | None:
        """What the writer last committed with `number`: 0 if nothing, None if long forgotten."""

    def record_save(self, writer: str, receipt: int) -> None:
        """Makes this transaction the save `last_save + 1`."""


class Database(Protocol):
    name: str

    def transaction(self) -> AbstractContextManager[Transaction]:
        """Durable once the block ends. After an error, it may or may not have been committed."""

    def snapshot(self) -> AbstractContextManager[Snapshot]: ...

    def check_in_place(self) -> None:
        """Raises if what was saved is no longer where the name leads. Any thread may call it."""

    def close(self) -> None: ...
