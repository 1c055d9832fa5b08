"""What a kind of database provides to the replicator.

A `Source` is the database, and what the replicator keeps in it. Its `Feed` turns the database's log
into steps, and the steps of one `read` lead from one state that the database had to another.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Generator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, Protocol, TypeAlias

from corrie.engine.state import State
from corrie.errors import SourceError, StoreError
from corrie.replication.tables import Table
from corrie.runtime import env
from corrie.store.format.position import Checkpoint, Position

if TYPE_CHECKING:
    import pyarrow as pa

Progress: TypeAlias = Callable[[str, int, int | None], object]
"""Takes a type that is being copied, its rows so far, and an estimate of all of them.

The two numbers are equal only in a copy's last call.
"""


class Put(NamedTuple):
    type: str
    rows: pa.RecordBatch


class Delete(NamedTuple):
    type: str
    keys: Sequence[object]


class Replace(NamedTuple):
    """All the rows and fields of a type. They must be read before the next step is asked for."""

    type: str
    rows: pa.RecordBatchReader
    key: Sequence[str]


class Drop(NamedTuple):
    type: str


Step: TypeAlias = Put | Delete | Replace | Drop


class Problem(NamedTuple):
    """Something that the server, the role or a table lacks."""

    message: str
    remedy: str
    """The statement that mends it, if there is one, or else what to do."""
    is_fatal: bool = True

    def __str__(self) -> str:
        return f"{self.message}. To mend it: {self.remedy}"


class MissingTable(Problem):
    """A table that is listed, and that the database lacks."""


def missing_table(name: str) -> MissingTable:
    remedy = "create it, or spell it as the catalog does, such as product or shop.product"
    return MissingTable(f"there is no table {name}", remedy)


class Refusal(SourceError):
    """Replication cannot go on until someone mends these problems."""

    def __init__(self, problems: Sequence[Problem]) -> None:
        super().__init__("\n".join(map(str, problems)))
        self.problems = problems


class Unavailable(SourceError):
    """The database cannot be reached, or is busy. A later attempt may work."""


class Outdated(SourceError):
    """A table changed its form as it was being read. The next attempt sees the new form."""


class Stopped(Exception):
    """Ends whatever wait is under way when a replicator is closed."""


@dataclass
class Lag:
    """A source keeps these current, and any thread may read them."""

    current_at: float | None = None
    """The dataset is the database as it was at this time, in seconds from the epoch."""
    behind_bytes: int | None = None
    behind_messages: int | None = None
    retained_bytes: int | None = None
    cause: str | None = None
    """What the source has long been waiting for."""

    def advance(self, time: float) -> None:
        """The dataset is the database as it was then, or later."""
        self.current_at = max(self.current_at or 0, time)

    def seconds(self) -> float | None:
        current_at = self.current_at
        return None if current_at is None else max(0.0, env.time() - current_at)


@dataclass
class Context:
    """What the replicator tells a source. Another thread may replace `tables` at any time."""

    tables: tuple[Table, ...]
    require_running: Callable[[], None] = lambda: None
    """Raises `Stopped`. A source calls it several times a second."""
    progress: Progress | None = None
    lag: Lag = field(default_factory=Lag)


class Feed(Protocol):
    @property
    def checkpoint(self) -> Checkpoint:
        """Where the steps so far lead. It is known once a `read` has ended."""

    @property
    def has_caught_up(self) -> bool:
        """Whether the steps so far have all that was committed when the feed was opened."""

    def wait(self) -> None:
        """Returns when there are changes to publish, or just a later checkpoint."""

    def read(self, state: State | None, until: Checkpoint | None = None) -> Generator[Step]:
        """The steps from `state` to the transactions that have arrived, or to `until`.

        If a table has to be copied, they lead further than that. Close the generator, as it may
        hold locks in the database.
        """

    def acknowledge(self) -> None:
        """The checkpoint is committed, so the database may forget its log up to there."""


class Source(Protocol):
    """`checkpoint` is always the one that the store holds."""

    url: str
    """Without secrets."""

    def check(self, checkpoint: Checkpoint | None) -> list[Problem]:
        """It changes nothing."""

    def withdraw_unfit(self, checkpoint: Checkpoint | None) -> None:
        """Stops following any table whose updates would fail because it is followed."""

    def follow(
        self, checkpoint: Checkpoint | None, copy: Collection[str]
    ) -> AbstractContextManager[Feed]:
        """Goes on from the checkpoint if it can, and else copies. It copies the types in `copy`."""

    def follow_apart(self, checkpoint: Checkpoint | None) -> AbstractContextManager[Feed]:
        """A feed that starts with a copy, disturbs no replicator and leaves nothing behind."""

    def position(self) -> Position:
        """The present one. A running replicator soon publishes it."""

    def drop(self, checkpoint: Checkpoint | None) -> list[str]:
        """Removes what `follow` made in the database, and names each thing."""


def is_passing(error: Exception) -> bool:
    """Whether another attempt may work although nobody has mended anything."""
    return isinstance(error, Unavailable | Outdated | StoreError)
