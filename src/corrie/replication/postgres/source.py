"""Connecting to PostgreSQL, and deciding whether to go on from a checkpoint or start afresh."""

from __future__ import annotations

import hashlib
import logging
import re
from collections.abc import Collection, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from typing import Any

import psycopg

from corrie.errors import UsageError
from corrie.replication.bad_reads import BadReads
from corrie.replication.postgres.bookmark import Bookmark, end_of_log, lsn_at
from corrie.replication.postgres.checks import (
    membership_problems,
    server_problems,
    version_problems,
)
from corrie.replication.postgres.connections import Server, server_message
from corrie.replication.postgres.feed import PostgresFeed, Session
from corrie.replication.postgres.lag import LagMeter
from corrie.replication.postgres.log import Commit, Log
from corrie.replication.postgres.planner import Planner
from corrie.replication.postgres.slot import Slot
from corrie.replication.postgres.snapshot import Snapshot
from corrie.replication.postgres.wire import TICK_SECONDS, ChangeStream
from corrie.replication.source import Context, Feed, Problem, Refusal, Unavailable
from corrie.runtime import env
from corrie.store.backends.address import Address
from corrie.store.format.position import Checkpoint, Position

_log = logging.getLogger("corrie.replication")

_SILENCE_SECONDS = 60.0
_HANDOVER_SECONDS = 2.0
"""How long the server may take to notice that a slot's client has closed its connection."""
_NAME = re.compile(r"[a-z_][a-z0-9_]{0,47}")


class PostgresSource:
    def __init__(self, url: str, context: Context, store_url: str, name: str | None) -> None:
        if name is not None and not (isinstance(name, str) and _NAME.fullmatch(name)):
            raise UsageError(
                f"the name {name!r:.60} is not one for a slot, which has up to 48 small letters, "
                "digits and _"
            )
        self._server = Server(Address(url, timeout_seconds=_SILENCE_SECONDS), context)
        self.url = self._server.url
        self._context = context
        self._store_url = store_url
        self._name = name
        self._planner = Planner(context)
        self._bad_reads = BadReads()

    def check(self, checkpoint: Checkpoint | None) -> list[Problem]:
        with self._session(Bookmark.of(checkpoint)) as session:
            connection, slot = session.connection, session.slot
            if problems := list(version_problems(connection)):
                return problems
            problems += server_problems(connection, slot)
            survey = self._planner.survey(connection, slot, self._context.tables)
            problems += [
                *survey.missing,
                *survey.problems,
                *membership_problems(survey.unfit, slot),
            ]
            if not any(it.is_fatal for it in problems):
                problems += self._connection_problems()
            return problems

    def withdraw_unfit(self, checkpoint: Checkpoint | None) -> None:
        with self._session(Bookmark.of(checkpoint)) as session:
            survey = self._planner.describe(session.connection, session.slot, self._context.tables)
            if not session.slot.belongs_to_others():
                session.slot.unpublish([it.id for it in survey.unfit])

    @contextmanager
    def follow(self, checkpoint: Checkpoint | None, copy: Collection[str]) -> Iterator[Feed]:
        bookmark = Bookmark.of(checkpoint)
        with self._bad_reads.counting(), self._session(bookmark) as session, ExitStack() as stack:
            if problems := [
                it for it in server_problems(session.connection, session.slot) if it.is_fatal
            ]:
                raise Refusal(problems)
            if bookmark is not None:
                session.meter.measure(bookmark.position)
            session.plans()  # A table is refused before anything is created.
            _wait_for_handover(session.slot)
            log = bookmark and self._resume(session, bookmark, stack)
            if bookmark is None or log is None:
                _wait_for_handover(session.slot)
                if bookmark is not None and bookmark.slot != session.slot.name:
                    session.slot.drop_predecessor(bookmark.slot)
                session.slot.start_afresh()
                bookmark = _first_bookmark(session, bookmark)
            yield PostgresFeed(session, bookmark, log, partial(_log_after, session, stack), copy)

    @contextmanager
    def follow_apart(self, checkpoint: Checkpoint | None) -> Iterator[Feed]:
        with self._session(Bookmark.of(checkpoint), is_apart=True) as session, ExitStack() as stack:
            first = _first_bookmark(session, None)
            yield PostgresFeed(session, first, None, partial(_log_after, session, stack), ())

    def position(self) -> Position:
        with self._session(None) as session:
            return session.position()

    def drop(self, checkpoint: Checkpoint | None) -> list[str]:
        with self._session(Bookmark.of(checkpoint)) as session:
            if session.slot.belongs_to_others():
                raise UsageError(f"corrie did not make {session.slot.name} in {self.url}")
            _wait_for_handover(session.slot)
            return session.slot.drop()

    @contextmanager
    def _session(self, bookmark: Bookmark | None, *, is_apart: bool = False) -> Iterator[Session]:
        with self._server.error_context(), self._server.connect() as connection:
            slot = self._slot(connection, bookmark)
            planner = Planner(self._context) if is_apart else self._planner
            planner.recall(bookmark.named if bookmark else {})
            meter = LagMeter(connection, slot, self._context.lag)
            yield Session(self._context, self._server, connection, slot, planner, meter, is_apart)

    def _slot(self, connection: Any, bookmark: Bookmark | None) -> Slot:
        """By default it is named after the store, and keeps that name if the store is moved."""
        database = connection.info.dbname
        stored = bookmark.slot if bookmark and bookmark.database == database else None
        digest = hashlib.blake2b(repr((database, self._store_url)).encode(), digest_size=6)
        name = self._name or stored or f"corrie_{digest.hexdigest()}"
        return Slot(connection, name, self._store_url, is_ours=self._name in (None, stored))

    def _connection_problems(self) -> list[Problem]:
        try:
            with self._server.connect(replication="database") as connection:
                connection.execute("IDENTIFY_SYSTEM")
        except psycopg.Error as error:
            message = f"a replication connection fails: {server_message(error)}"
            return [Problem(message, "connect to the server itself, and not through a pooler")]
        return []

    def _resume(self, session: Session, bookmark: Bookmark, stack: ExitStack) -> Log | None:
        """The log from the bookmark on, or `None` if the slot cannot give it."""
        obstacle = bookmark.obstacle(session.slot, end_of_log(session.connection))
        if self._bad_reads.are_too_many():
            obstacle = "the server cannot decode its log"
        if obstacle is None and (state := session.slot.state()):
            with ExitStack() as opened:
                connection = opened.enter_context(self._server.connect(replication="database"))
                log = _open_log(session, opened, connection, session.slot.name, state.confirmed_lsn)
                if _replays(log, bookmark):
                    stack.push(opened.pop_all())
                    return log
            obstacle = "the server was restored from a backup"
        _log.warning("%s: copying every table again, because %s", self.url, obstacle)
        return None


def _replays(log: Log, bookmark: Bookmark) -> bool:
    """Reads up to the bookmark, and says whether that led through its last transaction."""
    if bookmark.last_commit.lsn < log.lsn:
        log.last_commit = bookmark.last_commit
    for _ in log.changes(lsn_at(bookmark.position)):
        pass
    return log.last_commit == bookmark.last_commit


def _first_bookmark(session: Session, old: Bookmark | None) -> Bookmark:
    """It keeps the old one's types, so that those which are no longer listed get dropped."""
    connection, slot = session.connection, session.slot
    return Bookmark(
        position=end_of_log(connection),
        database=connection.info.dbname,
        slot=slot.name,
        publication_id=slot.publication_id(),
        last_commit=Commit(),
        copies={} if old is None else old.copies,
        named={},
    )


def _log_after(session: Session, stack: ExitStack, snapshot: Snapshot) -> Log:
    """Makes the slot, as a copy of the snapshot's."""
    name = session.slot.temporary_name() if session.is_apart else session.slot.name
    connection = stack.enter_context(session.server.connect(replication="database"))
    connection.execute(
        "SELECT pg_copy_logical_replication_slot"
        f"('{snapshot.slot_name}', '{name}', {session.is_apart})"
    )
    return _open_log(session, stack, connection, name, snapshot.lsn)


def _open_log(session: Session, stack: ExitStack, connection: Any, slot: str, lsn: int) -> Log:
    stream = stack.enter_context(closing(ChangeStream(connection, slot, session.slot.name)))
    return Log(stream, lsn, session.context.require_running)


def _wait_for_handover(slot: Slot) -> None:
    deadline = env.monotonic() + _HANDOVER_SECONDS
    while (state := slot.state()) and state.holder_pid is not None:
        if env.monotonic() > deadline:
            raise Unavailable(
                f"the server's process {state.holder_pid} still holds the slot {slot.name}, "
                "for a replicator that is running, or that died within wal_sender_timeout"
            )
        env.sleep(TICK_SECONDS / 5)
