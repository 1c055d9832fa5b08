"""The process's one `Replica`, which Django's settings describe."""

from __future__ import annotations

from functools import cached_property
from typing import Any

from asgiref.sync import sync_to_async
from django.core.signals import setting_changed
from django.db import connections

from corrie.django import conf, values
from corrie.django.describing import describe
from corrie.errors import UsageError
from corrie.orm.description import Model
from corrie.orm.direct import Rows
from corrie.orm.replica import Replica
from corrie.orm.selection import SelectedTable, Selection
from corrie.orm.settings import Settings


class DjangoReplica(Replica):
    _dataset_name = "django"
    _how_to_migrate = "run manage.py migrate"

    def __init__(self) -> None:
        super().__init__()
        setting_changed.connect(self._on_setting_changed)

    @property
    def is_direct(self) -> bool:
        return conf.is_under_test() if self._replicated is None else not self._replicated

    @cached_property
    def _replicated(self) -> bool | None:
        return conf.replicated()

    def _read_settings(self) -> Settings:
        return conf.shared_settings()

    def _select(self) -> Selection:
        listed = [(self._describe(cls), options) for cls, options in conf.listed_models()]
        return Selection(listed, "CORRIE_MODELS")

    def _describe(self, cls: type) -> Model:
        return describe(cls, connections[conf.alias()])

    def _database_url(self) -> str:
        return conf.url_of_database()

    def _take_position(self) -> str:
        from corrie.replication import position

        connection = connections[conf.alias()]
        if connection.in_atomic_block:
            raise UsageError(
                "a position would not cover the open transaction; take it after the atomic block, "
                "or in transaction.on_commit"
            )
        connection.ensure_connection()
        with connection.wrap_database_errors:
            return position(connection.connection)

    async def _take_position_async(self) -> str:
        return await sync_to_async(self._take_position)()  # type: ignore[no-any-return]

    def _read_rows(self, tables: list[SelectedTable]) -> list[Rows]:
        connection = connections[conf.alias()]
        # With the driver's own cursor, so that assertNumQueries counts as it would in production.
        with connection.cursor() as wrapper, connection.wrap_database_errors:
            return [_rows(it, connection, wrapper.cursor) for it in tables]

    async def _read_rows_async(self, tables: list[SelectedTable]) -> list[Rows]:
        return await sync_to_async(self._read_rows)(tables)  # type: ignore[no-any-return]

    def _on_setting_changed(self, setting: str, **_: Any) -> None:
        if setting.startswith(conf.PREFIX) or setting in ("USE_TZ", "TIME_ZONE"):
            self._forget_settings()
            vars(self).pop("_replicated", None)


def _rows(table: SelectedTable, connection: Any, cursor: Any) -> Rows:
    meta = table.key[0].origin.model._meta
    if not meta.managed and not _exists(meta.db_table, connection, cursor):
        return []  # The test runner does not create it.
    texts, converts = zip(
        *(values.selected(it.origin, connection) for it in table.columns), strict=True
    )
    where = "" if table.where is None else f" WHERE {table.where}"
    cursor.execute(
        f"SELECT {', '.join(texts)} FROM {connection.ops.quote_name(meta.db_table)}{where}"
    )
    return [
        [it if convert is None else convert(it) for convert, it in zip(converts, row, strict=True)]
        for row in cursor.fetchall()
    ]


def _exists(db_table: str, connection: Any, cursor: Any) -> bool:
    if connection.vendor != "postgresql":
        return db_table in connection.introspection.table_names(cursor, include_views=True)
    cursor.execute("SELECT to_regclass(%s) IS NOT NULL", [connection.ops.quote_name(db_table)])
    return bool(cursor.fetchone()[0])


replica = DjangoReplica()
