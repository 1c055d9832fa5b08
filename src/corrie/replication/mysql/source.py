"""Connecting to MySQL, and deciding whether to go on from a checkpoint or start afresh."""

from __future__ import annotations

import logging
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress

from corrie.replication.bad_reads import BadReads, UndecodableLog
from corrie.replication.mysql.bookmark import Bookmark
from corrie.replication.mysql.cascades import costly_deletes
from corrie.replication.mysql.catalog import Name
from corrie.replication.mysql.checks import server_problems
from corrie.replication.mysql.feed import MySQLFeed
from corrie.replication.mysql.log import Log
from corrie.replication.mysql.session import Session
from corrie.replication.mysql.ticks import tick_of
from corrie.replication.mysql.wire import Server
from corrie.replication.positions.drivers import position
from corrie.replication.positions.mysql import TABLE, position_at
from corrie.replication.source import Context, Feed, Problem, Refusal
from corrie.store.backends.address import Address
from corrie.store.format.position import Checkpoint, Position

_log = logging.getLogger("corrie.replication")

_SILENCE_SECONDS = 60.0
_OTHER_LOG = "the binlog was purged or reset, or the server has failed over or was restored"


class MySQLSource:
    def __init__(self, url: str, context: Context, store_url: str, name: str | None) -> None:
        """The server keeps nothing for one replicator, so the last two name nothing."""
        self._server = Server(Address(url, timeout_seconds=_SILENCE_SECONDS), context)
        self.url = self._server.url
        self._context = context
        self._numbers: dict[str, set[str]] = {}
        """It outlives a session, as finding one more of them may end it."""
        self._bad_reads = BadReads()

    def check(self, checkpoint: Checkpoint | None) -> list[Problem]:
        with self._session(Bookmark.of(checkpoint)) as session:
            survey = session.planner.survey()
            plans = survey.plans.values()
            return [
                *server_problems(self._server, session.connection, session.catalog),
                *survey.missing,
                *survey.problems,
                *(problem for it in plans for problem in session.planner.unknown_columns(it)),
                *costly_deletes(plans),
            ]

    def withdraw_unfit(self, checkpoint: Checkpoint | None) -> None:
        """To be followed does nothing to a table."""

    @contextmanager
    def follow(self, checkpoint: Checkpoint | None, copy: Collection[str]) -> Iterator[Feed]:
        with self._bad_reads.counting(), self._feed(checkpoint, copy, may_resume=True) as feed:
            yield feed

    def follow_apart(self, checkpoint: Checkpoint | None) -> AbstractContextManager[Feed]:
        return self._feed(checkpoint, (), may_resume=False)

    def position(self) -> Position:
        with self._server.error_context(), self._server.connect() as connection:
            return Position.parse(position(connection.client))

    def drop(self, checkpoint: Checkpoint | None) -> list[str]:
        """Any other replicator of this database makes the table again."""
        with self._session(None) as session:
            if not session.connection.query("SHOW TABLES LIKE %s", TABLE.replace("_", r"\_")):
                return []
            session.connection.query(f"DROP TABLE IF EXISTS {TABLE}")
            return [f"the table {TABLE}"]

    @contextmanager
    def _session(self, bookmark: Bookmark | None) -> Iterator[Session]:
        for name, columns in bookmark.numbers.items() if bookmark else ():
            self._numbers.setdefault(name, set()).update(columns)
        with self._server.error_context(), self._server.connect() as connection:
            yield Session(self._context, self._server, connection, bookmark, self._numbers)

    @contextmanager
    def _feed(
        self, checkpoint: Checkpoint | None, copy: Collection[str], *, may_resume: bool
    ) -> Iterator[Feed]:
        bookmark = Bookmark.of(checkpoint)
        with self._session(bookmark) as session, ExitStack() as stack:
            survey = session.planner.survey()
            problems = server_problems(self._server, session.connection, session.catalog)
            if fatal := [it for it in problems if it.is_fatal]:
                raise Refusal(fatal)
            names = {*survey.usable().names, session.ticks.name}
            log = self._resume(session, bookmark, names, stack) if bookmark and may_resume else None
            log = log or stack.enter_context(session.log(session.end(), names))
            yield MySQLFeed(session, survey, log, bookmark, copy)

    def _resume(
        self, session: Session, bookmark: Bookmark, names: set[Name], stack: ExitStack
    ) -> Log | None:
        """The log from the bookmark on, or `None` if the server cannot give it."""
        obstacle = _OTHER_LOG
        if bookmark.position.log != position_at(session.catalog.database, 0).log:
            obstacle = "the dataset came from another database"
        elif self._bad_reads.are_too_many():
            obstacle = "the binlog cannot be decoded"
        elif session.ticks.are_older_than(tick_of(bookmark.position)):
            obstacle = "the server has failed over, or was restored from a backup"
        elif session.end() >= bookmark.last_commit.end:
            with ExitStack() as opened, suppress(UndecodableLog):
                log = opened.enter_context(session.log(bookmark.restart_place, names))
                for _ in log.changes(bookmark.last_commit.end):
                    pass
                if log.last_commit == bookmark.last_commit:
                    stack.push(opened.pop_all())
                    return log
        _log.warning("%s: copying every table again, because %s", self.url, obstacle)
        return None
