"""The replicated models of one database, and the version that each request or task reads."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from corrie.consumer import Consumer
from corrie.errors import UsageError
from corrie.orm.description import Model, type_name_of
from corrie.orm.direct import DirectStates, Rows
from corrie.orm.following import Following
from corrie.orm.reader import Readers
from corrie.orm.rows import Tables
from corrie.orm.selection import SelectedTable, Selection
from corrie.orm.settings import Settings
from corrie.orm.tables import ModelTable
from corrie.runtime.durations import Duration, checked_seconds
from corrie.store.format.position import Position

if TYPE_CHECKING:
    from corrie.replication import Replicator

T = TypeVar("T")

_DIRECT_POSITION = str(Position("direct", 0))


@dataclass
class Writes:
    """What one request has done to the database."""

    is_after_position: bool = False
    """Something was committed since `position` was taken."""
    position: str | None = None
    uncommitted: set[int] = field(default_factory=set)
    """The ids of the connections that have written in a transaction that is still open."""
    commits: int = 0
    """How many of its writing transactions have committed, if the adapter counts them."""


@dataclass
class Scope:
    """A request, or a `one_version` block. The threads and tasks that it starts share it."""

    state: Tables | None
    """None once it has ended, so that a task which outlives it reads the newest version."""
    writes: Writes = field(default_factory=Writes)


class Replica(ABC):
    """An adapter supplies the abstract methods. Nothing is read or opened before its first use."""

    _dataset_name: str
    """Of the dataset, when the store is the application's own database."""
    _how_to_migrate: str
    """The remedy for a model whose table is absent."""

    def __init__(self) -> None:
        self._scope: ContextVar[Scope | None] = ContextVar("corrie.scope", default=None)

    @abstractmethod
    def _read_settings(self) -> Settings: ...
    @abstractmethod
    def _select(self) -> Selection: ...
    @abstractmethod
    def _describe(self, cls: type) -> Model: ...
    @abstractmethod
    def _database_url(self) -> str: ...
    @abstractmethod
    def _take_position(self) -> str: ...
    @abstractmethod
    async def _take_position_async(self) -> str: ...
    @abstractmethod
    def _read_rows(self, tables: list[SelectedTable]) -> list[Rows]: ...
    @abstractmethod
    async def _read_rows_async(self, tables: list[SelectedTable]) -> list[Rows]: ...

    @property
    @abstractmethod
    def is_direct(self) -> bool:
        """Whether records are read from the database, with no replicator."""

    def table(self, model: type[T], /) -> ModelTable[T]:
        if not isinstance(model, type):
            raise UsageError(f"table() takes a model's class, not {model!r:.60}")
        return ModelTable(self, model)

    def position(self) -> str:
        """A position after everything that is committed. It costs one small commit."""
        if self.is_direct:
            return _DIRECT_POSITION
        with self._taking_position() as writes:
            writes.position = self._take_position()
            return writes.position

    async def position_async(self) -> str:
        if self.is_direct:
            return _DIRECT_POSITION
        with self._taking_position() as writes:
            writes.position = await self._take_position_async()
            return writes.position

    def catch_up(self, timeout: Duration | None = None) -> None:
        """Waits until reads here show everything that is committed."""
        seconds = self._seconds(timeout)
        self._move_to(self._state_at(self.position(), seconds))

    async def catch_up_async(self, timeout: Duration | None = None) -> None:
        seconds = self._seconds(timeout)
        self._move_to(await self._state_at_async(await self.position_async(), seconds))

    def one_version(
        self, position: str | None = None, *, timeout: Duration | None = None
    ) -> OneVersion:
        """A block, with or without `async`, that reads one version at or after the position."""
        if position is not None:
            Position.parse(position)
        return OneVersion(self, position, self._seconds(timeout))

    def consumer(self) -> Consumer:
        if self.is_direct:
            raise UsageError("there is no consumer while records are read from the database")
        return self.following.consumer()

    def replicator(self, **options: Any) -> Replicator:
        from corrie.orm.replicator import ModelReplicator
        from corrie.replication import Table

        tables = [
            Table(
                it.name,
                columns=[column.name for column in it.columns],
                where=it.where,
                type=type_name_of(it.name),
            )
            for it in self.readers.selection.tables
        ]
        options = {"announcer": self.settings.announcer, **self.settings.replicator, **options}
        database = options.pop("database", None) or self._database_url()
        return ModelReplicator(
            database,
            self.store,
            tables,
            how_to_migrate=self._how_to_migrate,
            warnings=self.readers.selection.warnings,
            **options,
        )

    def close(self) -> None:
        """Stops following. A later read starts again."""
        if (following := vars(self).pop("following", None)) is not None:
            following.close()

    @cached_property
    def settings(self) -> Settings:
        return self._read_settings()

    @cached_property
    def readers(self) -> Readers:
        return Readers(self._select(), self._describe)

    @cached_property
    def following(self) -> Following:
        names = (type_name_of(it.name) for it in self.readers.selection.tables)
        # Two threads may get here at once, and must agree.
        made = Following(self.store, self.settings, names)
        return vars(self).setdefault("following", made)  # type: ignore[no-any-return]

    @property
    def store(self) -> Any:
        store = self.settings.store
        return f"{self._database_url()}#{self._dataset_name}" if store is None else store

    @property
    def scope(self) -> Scope | None:
        scope = self._scope.get()
        return None if scope is None or scope.state is None else scope

    @property
    def writes(self) -> Writes | None:
        """The request's, also after its response has ended."""
        scope = self._scope.get()
        return None if scope is None else scope.writes

    def state(self) -> Tables:
        scope = self._scope.get()
        if scope is not None and (state := scope.state) is not None:
            return state
        return self.direct_state() if self.is_direct else self.following.newest()

    def direct_state(self) -> Tables:
        tables = self.readers.selection.tables
        return self._direct_states.state(zip(tables, self._read_rows(tables), strict=True))

    async def direct_state_async(self) -> Tables:
        tables = self.readers.selection.tables
        rows: Iterable[Rows] = await self._read_rows_async(tables)
        return self._direct_states.state(zip(tables, rows, strict=True))

    @contextmanager
    def within(self, scope: Scope | None) -> Iterator[None]:
        token = self._scope.set(scope)
        try:
            yield
        finally:
            self._scope.reset(token)

    def _forget_settings(self) -> None:
        self.close()
        for name in ("settings", "readers", "_direct_states"):
            vars(self).pop(name, None)

    @cached_property
    def _direct_states(self) -> DirectStates:
        return DirectStates()

    def _seconds(self, timeout: Duration | None) -> float:
        seconds = checked_seconds("timeout", timeout)
        return self.settings.wait_seconds if seconds is None else seconds

    def _state_at(self, position: str | None, seconds: float) -> Tables:
        if position is None or self.is_direct:
            return self.direct_state() if self.is_direct else self.following.newest()
        return self.following.consumer().wait_for_position(position, seconds)

    async def _state_at_async(self, position: str | None, seconds: float) -> Tables:
        if self.is_direct:
            return await self.direct_state_async()
        consumer = await self.following.consumer_async()
        if position is None:
            return self.following.newest()
        return await consumer.wait_for_position_async(position, seconds)

    def _move_to(self, state: Tables) -> None:
        if (scope := self.scope) is not None:
            scope.state = state

    @contextmanager
    def _taking_position(self) -> Iterator[Writes]:
        writes = Writes() if self.scope is None else self.scope.writes
        if writes.uncommitted:
            raise UsageError("a position would not cover the open transaction; commit it first")
        had_written, writes.is_after_position = writes.is_after_position, False
        try:
            with self.within(None):  # Its own statement is no write of the request's.
                yield writes
        except BaseException:
            writes.is_after_position |= had_written
            raise


class OneVersion:
    """Without a position, a block inside a request or another block keeps that one's version."""

    def __init__(self, replica: Replica, position: str | None, seconds: float) -> None:
        self._replica, self._position, self._seconds = replica, position, seconds
        self._entered: list[tuple[Scope, AbstractContextManager[None]]] = []

    def __enter__(self) -> None:
        state = self._outer_state()
        self._enter(
            self._replica._state_at(self._position, self._seconds) if state is None else state
        )

    async def __aenter__(self) -> None:
        if (state := self._outer_state()) is None:
            state = await self._replica._state_at_async(self._position, self._seconds)
        self._enter(state)

    def __exit__(self, *exc_info: object) -> None:
        scope, within = self._entered.pop()
        scope.state = None
        within.__exit__(None, None, None)

    async def __aexit__(self, *exc_info: object) -> None:
        self.__exit__()

    def _outer_state(self) -> Tables | None:
        outer = self._replica.scope
        return None if outer is None or self._position is not None else outer.state

    def _enter(self, state: Tables) -> None:
        outer = self._replica.scope
        scope = Scope(state, Writes() if outer is None else outer.writes)
        within = self._replica.within(scope)
        within.__enter__()
        self._entered.append((scope, within))
