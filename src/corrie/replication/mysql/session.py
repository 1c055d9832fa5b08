"""What a feed works with, for as long as its connections last."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import contextmanager

from corrie.replication.mysql.bookmark import Bookmark
from corrie.replication.mysql.catalog import Catalog, Name
from corrie.replication.mysql.events import open_events
from corrie.replication.mysql.log import Log, Watched
from corrie.replication.mysql.places import end_of_log
from corrie.replication.mysql.planner import Planner
from corrie.replication.mysql.ticks import Ticks
from corrie.replication.mysql.wire import Connection, Server
from corrie.replication.source import Context


class Session:
    def __init__(
        self,
        context: Context,
        server: Server,
        connection: Connection,
        bookmark: Bookmark | None,
        numbers: dict[str, set[str]],
    ) -> None:
        self.context, self.server, self.connection = context, server, connection
        self.catalog = Catalog(connection)
        self.ticks = Ticks(connection, self.catalog)
        named = bookmark.named if bookmark else {}
        self.planner = Planner(context, connection, self.catalog, named, numbers)

    def end(self) -> int:
        return end_of_log(self.connection).place

    @contextmanager
    def log(self, place: int, names: Collection[Name]) -> Iterator[Log]:
        watched = Watched(self.catalog.name)
        with open_events(self.server, end_of_log(self.connection), place, watched) as events:
            log = Log(events, place, watched)
            log.watch(names)
            yield log
