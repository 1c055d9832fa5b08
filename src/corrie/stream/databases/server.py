"""What the rollup databases on a server share: the connection, and columns that have one type."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar, NamedTuple

from corrie.store.backends.address import Address
from corrie.stream.databases.bookkeeping import Bookkeeping
from corrie.stream.databases.protocols import ColumnType, DatabaseError, Layout, Locked

_TIMEOUT_SECONDS = 120.0


class ServerDatabase(ABC):
    """It has one connection, which is made on first use and again after any error."""

    def __init__(self, url: str, may_create: bool) -> None:
        self._address = Address(url, timeout_seconds=_TIMEOUT_SECONDS)
        self.name, self._may_create = self._address.url, may_create
        self._connection: Any = None
        self._is_set_up = False

    def check_in_place(self) -> None:  # noqa: B027
        """The server refuses to commit to a database that is gone, so there is nothing to check."""

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    @abstractmethod
    def _connect(self) -> Any: ...

    @abstractmethod
    def _is_dropped(self, error: Exception) -> bool:
        """Whether the error may mean that the server has closed the connection."""

    @abstractmethod
    def _translated(self, error: BaseException) -> DatabaseError | None:
        """Returns `None` for an error that is not the client library's."""

    def _locked(self) -> Locked:
        return Locked(f"{self.name}: it is locked by another session")

    def _start(self, statements: str) -> Any:
        """Runs the first statements of a transaction, and returns their cursor."""
        if self._connection is not None:
            try:
                return self._connection.execute(statements)
            except Exception as error:
                # The server may have dropped it while it was idle, which is no outage.
                if not self._is_dropped(error):
                    raise
            self.close()
        self._connection = self._connect()
        return self._connection.execute(statements)

    @contextmanager
    def _error_context(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            # Closing also rolls back, whatever state the connection is in.
            self.close()
            if (translated := self._translated(error)) is None:
                raise
            raise translated from error


class Column(NamedTuple):
    name: str
    type: str
    """As the server calls it."""


class Change(NamedTuple):
    old: Column | None
    new: Column
    has_values: bool = False
    """Whether values have to be converted to a new type."""


class TypedTransaction(Bookkeeping, ABC):
    _types: ClassVar[Mapping[ColumnType | None, str]]

    @abstractmethod
    def _columns_of(self, table: str) -> dict[str, str]:
        """The type of each."""

    @abstractmethod
    def _has_values(self, table: str, column: str) -> bool: ...

    def _changes(self, layout: Layout) -> Iterator[Change]:
        """The columns to add, to spell in another case, and to give a type that holds more."""
        stored = {it[0].lower(): Column(*it) for it in self._columns_of(layout.name).items()}
        for name, kind in layout.columns.items():
            new = Column(name, self._types[kind])
            if (old := stored.get(name.lower())) is None:
                yield Change(None, new)
                continue
            has_values = False
            if kind is None:
                new = Column(name, old.type)
            elif old.type != new.type and self._has_values(layout.name, old.name):
                new = Column(name, self._holding_both(old.type, new.type))
                has_values = new.type != old.type
            if new != old:
                yield Change(old, new, has_values)

    def _holding_both(self, one: str, other: str) -> str:
        narrowest_first = [self._types["boolean"], self._types["integer"], self._types["float"]]
        if one in narrowest_first and other in narrowest_first:
            return max(one, other, key=narrowest_first.index)
        return self._types["text"]


def with_numeric_booleans(values: Sequence[Any]) -> Sequence[Any]:
    """A column of booleans takes 0 and 1, and so does one that has widened to numbers."""
    if bool not in set(map(type, values)):
        return values
    return [int(value) if type(value) is bool else value for value in values]
