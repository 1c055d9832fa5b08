"""The `Replica` of an engine's mapped classes."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Literal

from sqlalchemy import Connection, Engine, select, text
from sqlalchemy.orm import Session
from sqlalchemy.util import greenlet_spawn

from corrie.errors import UsageError
from corrie.orm import replica
from corrie.orm.database_url import mysql_url, postgres_url
from corrie.orm.description import Model
from corrie.orm.direct import Rows
from corrie.orm.selection import SelectedTable, Selection
from corrie.orm.settings import DEFAULTS, Settings, checked_settings
from corrie.runtime.durations import Duration
from corrie.sqlalchemy import values, writes
from corrie.sqlalchemy.describing import describe
from corrie.sqlalchemy.positions import Positions
from corrie.store.backends.opening import AnnouncerLike, StoreLike


class Replica(replica.Replica):
    """Make one for the application. It connects to nothing until it is used."""

    _dataset_name = "sqlalchemy"
    _how_to_migrate = "run your migrations, or metadata.create_all(engine)"

    def __init__(
        self,
        engine: Any,
        models: Iterable[type] | Mapping[type, Mapping[str, Any]],
        *,
        store: StoreLike | None = None,
        announcer: AnnouncerLike | None = None,
        wait: Duration = DEFAULTS["wait"],
        when_behind: Literal["stale", "fail"] = DEFAULTS["when_behind"],
        max_silence: Duration | None = None,
        consumer: Mapping[str, Any] = DEFAULTS["consumer"],
        replicator: Mapping[str, Any] = DEFAULTS["replicator"],
    ) -> None:
        super().__init__()
        self._engine = getattr(engine, "sync_engine", engine)
        if not isinstance(self._engine, Engine):
            raise UsageError(
                f"a Replica takes an Engine or an AsyncEngine, not a {type(engine).__name__}"
            )
        if isinstance(models, str) or not isinstance(models, Iterable) or not models:
            raise UsageError("a Replica takes a list of mapped classes, as in [Product, Brand]")
        self._listed = (
            list(models.items()) if isinstance(models, Mapping) else [(it, {}) for it in models]
        )
        given = {
            "store": store,
            "announcer": announcer,
            "wait": wait,
            "when_behind": when_behind,
            "max_silence": max_silence,
            "consumer": consumer,
            "replicator": replicator,
        }
        self._checked = checked_settings(given, "{}=".format)
        self._positions = Positions(self._engine)
        self._bind: Any = None
        writes.watch(self._engine, self)

    @contextmanager
    def reading_from(self, bind: Any) -> Iterator[None]:
        """For tests: in the block, all threads read from an engine, connection or session."""
        names = ("sync_session", "sync_connection", "sync_engine")
        found = next(filter(None, (getattr(bind, it, None) for it in names)), bind)
        if not isinstance(found, Session | Connection | Engine):
            raise UsageError(
                f"reading_from takes an engine, an open connection or a session, not {bind!r:.60}"
            )
        before, self._bind = self._bind, found
        try:
            yield
        finally:
            self._bind = before

    @property
    def is_direct(self) -> bool:
        return self._bind is not None

    def _read_settings(self) -> Settings:
        return self._checked

    def _select(self) -> Selection:
        listed = [(self._describe(cls), options) for cls, options in self._listed]
        return Selection(listed, "the Replica's models")

    def _describe(self, cls: type) -> Model:
        return describe(cls, self._engine.dialect)

    def _database_url(self) -> str:
        url = self._engine.url
        options = {name: ",".join(it) for name, it in url.normalized_query.items()}
        if url.get_backend_name() in values.MYSQL_DIALECTS:
            return mysql_url(url.translate_connect_args(username="user") | options)
        if url.get_backend_name() != "postgresql":
            raise UsageError(
                "only PostgreSQL, MySQL and MariaDB can be replicated, and the engine is "
                f"{self._engine.name}; in tests, use replica.reading_from(engine)"
            )
        if "ssl" in options:  # asyncpg's name for it.
            options["sslmode"] = options.pop("ssl")
        return postgres_url(
            url.translate_connect_args(username="user", database="dbname") | options
        )

    def _take_position(self) -> str:
        if self._engine.dialect.is_async:
            raise UsageError("with an AsyncEngine, await position_async() or catch_up_async()")
        return self._positions.take()

    async def _take_position_async(self) -> str:
        if self._engine.dialect.is_async:
            return await greenlet_spawn(self._positions.take)  # type: ignore[no-any-return]
        return await asyncio.to_thread(self._positions.take)

    def _read_rows(self, tables: list[SelectedTable]) -> list[Rows]:
        if self._is_bind_async:
            raise UsageError(
                "outside a request, records from an async engine need "
                "`async with replica.one_version():`"
            )
        return self._rows_of(tables)

    async def _read_rows_async(self, tables: list[SelectedTable]) -> list[Rows]:
        if self._is_bind_async:
            return await greenlet_spawn(self._rows_of, tables)  # type: ignore[no-any-return]
        return self._rows_of(tables)  # On this thread, as SQLite's default pool requires.

    @property
    def _is_bind_async(self) -> bool:
        bind = self._bind.get_bind() if isinstance(self._bind, Session) else self._bind
        return bool(bind.dialect.is_async)

    def _rows_of(self, tables: list[SelectedTable]) -> list[Rows]:
        bind = self._bind
        if isinstance(bind, Engine):
            with bind.connect() as connection:
                return [self._rows(it, connection) for it in tables]
        if isinstance(bind, Session):
            if bind.autoflush:
                bind.flush()
            bind = bind.connection()
        return [self._rows(it, bind) for it in tables]

    def _rows(self, table: SelectedTable, connection: Any) -> Rows:
        pairs = [values.selected(it.origin, self._engine.dialect) for it in table.columns]
        query = select(*(expression for expression, _ in pairs))
        if table.where is not None:
            query = query.where(text(table.where.replace(":", r"\:")))
        return [
            [
                it if convert is None else convert(it)
                for (_, convert), it in zip(pairs, row, strict=True)
            ]
            for row in connection.execute(query)
        ]
