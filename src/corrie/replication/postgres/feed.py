"""From the log, and from copies where the log is not enough, to steps.

A `read` takes whole transactions, and then looks at the catalog. If a table needs a copy, it takes
a snapshot, reads on to exactly the snapshot's place in the log, and copies the table from there. So
the copied tables and the others are always from the same moment.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Generator, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

from corrie.engine.state import State
from corrie.replication.copying import replacements
from corrie.replication.positions.drivers import position as position_of
from corrie.replication.postgres.bookmark import Bookmark, lsn_at, moved_to
from corrie.replication.postgres.catalog import wait_until_visible
from corrie.replication.postgres.changes import Changes
from corrie.replication.postgres.connections import Server
from corrie.replication.postgres.lag import LagMeter
from corrie.replication.postgres.log import Log
from corrie.replication.postgres.planner import Planner
from corrie.replication.postgres.plans import Plan
from corrie.replication.postgres.rereading import reread
from corrie.replication.postgres.slot import Slot
from corrie.replication.postgres.snapshot import Snapshot, take_snapshot
from corrie.replication.source import Context, Drop, Outdated, Put, Step
from corrie.replication.tables import Table
from corrie.runtime import env
from corrie.store.format.position import Checkpoint, Position

_IDLE_SECONDS = 5.0
_IDLE_BYTES = 16 << 20
"""While only other tables change, the checkpoint moves on after either, to release the log."""


class Session(NamedTuple):
    """What a feed works with, for as long as its connections last."""

    context: Context
    server: Server
    connection: Any
    slot: Slot
    planner: Planner
    meter: LagMeter
    is_apart: bool
    """It uses a running replicator's publication, and must not alter that."""

    def plans(self) -> dict[str, Plan]:
        return self.planner.current(self.connection, self.slot, may_unpublish=not self.is_apart)

    def position(self) -> Position:
        return Position.parse(position_of(self.connection))


class PostgresFeed:
    def __init__(
        self,
        session: Session,
        bookmark: Bookmark,
        log: Log | None,
        open_log: Callable[[Snapshot], Log],
        copy: Collection[str],
    ) -> None:
        """Without a log it starts with a copy, and `open_log` then gives the log from there."""
        self._session = session
        self._bookmark = bookmark
        self._log = log
        self._open_log = open_log
        self._plans = {
            name: plan
            for name, plan in session.plans().items()
            if log is not None and name not in copy and self._is_copied(plan)
        }
        """Those of the types that the log can bring up to date."""
        self._start = session.position()
        self._copied_at = 0.0
        self._acknowledged_at: float | None = None

    @property
    def checkpoint(self) -> Checkpoint:
        return self._bookmark.checkpoint._replace(foreign_keys=self._session.planner.foreign_keys)

    @property
    def has_caught_up(self) -> bool:
        return self._log is not None and self._log.lsn >= lsn_at(self._start)

    def wait(self) -> None:
        context, meter, log = self._session.context, self._session.meter, self._log
        if log is None or self._acknowledged_at is None:
            return  # The first read finds out what has to be copied.
        while not log.wait():
            context.require_running()
            if self.has_caught_up:
                meter.idle_at(log.lsn)
            idle_bytes = log.lsn - lsn_at(self._bookmark.position)
            is_due = idle_bytes and env.monotonic() - self._acknowledged_at > _IDLE_SECONDS
            if is_due or idle_bytes > _IDLE_BYTES:
                return
            if meter.measure(self._bookmark.position) and self._needs_copy(self._plans):
                return

    def read(self, state: State | None, until: Checkpoint | None = None) -> Generator[Step]:
        changes = Changes(self._session.connection, self._plans, state)
        if self._log is not None:
            yield from changes.read(self._log, until and lsn_at(until.position))
            yield from self._complete(changes, self._log)
        if self._needs_copy(changes.tables) or any(it.unknown for it in changes.tables.values()):
            yield from self._copy(changes, state)
        assert self._log is not None
        # After a restart of the server, every new position counts as later than all the old. So the
        # dataset must not take one before it has caught up.
        server_run = self._start if self.has_caught_up else self._bookmark.position
        self._bookmark = self._bookmark._replace(
            position=moved_to(server_run, self._log.lsn),
            last_commit=self._log.last_commit,
            named=self._session.planner.named,
        )

    def acknowledge(self) -> None:
        assert self._log is not None
        self._log.acknowledge(lsn_at(self._bookmark.position))
        self._acknowledged_at = env.monotonic()
        self._session.context.lag.advance(max(self._copied_at, self._log.last_commit.time))
        self._session.meter.measure(self._bookmark.position)

    def _complete(self, changes: Changes, log: Log) -> Iterator[Put]:
        connection, transaction_ids = self._session.connection, log.take_transaction_ids()
        wait_until_visible(connection, transaction_ids)
        for name, table in changes.tables.items():
            if table.unknown and (rows := reread(connection, table, transaction_ids)) is not None:
                yield Put(name, rows)

    def _needs_copy(self, current: Collection[str]) -> bool:
        plans = self._session.plans()
        is_same_list = plans.keys() == self._bookmark.copies.keys() == set(current)
        return not (is_same_list and all(map(self._is_copied, plans.values())))

    def _is_copied(self, plan: Plan) -> bool:
        return not plan.fingerprint.needs_copy(self._bookmark.copies.get(plan.table.type))

    def _copy(self, changes: Changes, state: State | None) -> Iterator[Step]:
        session = self._session
        tables, listed = session.context.tables, session.plans().values()
        if not session.is_apart:
            if session.slot.publication_id() != self._bookmark.publication_id:
                raise Outdated(f"the publication {session.slot.name} was dropped or altered")
            session.slot.publish([it.description for it in listed])
        with self._snapshot() as snapshot:
            plans = self._plans_in(snapshot, tables)
            if self._log is not None:
                yield from changes.read(self._log, snapshot.lsn)
            copies = {name: it for name, it in self._bookmark.copies.items() if name in plans}
            for name in self._bookmark.copies.keys() - plans.keys():
                if state is not None and name in state:
                    yield Drop(name)
            stale = [
                plan
                for name, plan in plans.items()
                if name not in changes.tables or not self._is_copied(plan)
            ]
            for plan in plans.values():
                if plan not in stale and (unknown := changes.tables[plan.table.type].unknown):
                    yield from (
                        Put(plan.table.type, it) for it in snapshot.rows_with(plan, unknown)
                    )
            yield from replacements(list(map(snapshot.copy, stale)), session.context.progress)
            copies |= {it.table.type: it.fingerprint for it in stale}
            self._log = self._log or self._open_log(snapshot)
        self._plans, self._copied_at = plans, snapshot.time
        self._bookmark = self._bookmark._replace(copies=copies)

    @contextmanager
    def _snapshot(self) -> Iterator[Snapshot]:
        session = self._session

        def while_waiting() -> None:
            session.context.require_running()
            session.meter.measure(self._bookmark.position)

        with ExitStack() as stack:
            with session.meter.waiting_for_snapshot():
                taking = take_snapshot(session.server, session.slot.temporary_name(), while_waiting)
                snapshot = stack.enter_context(taking)
            yield snapshot

    def _plans_in(self, snapshot: Snapshot, tables: tuple[Table, ...]) -> dict[str, Plan]:
        session = self._session
        if tables != session.context.tables:
            raise Outdated("a table was added to the list as a copy began")
        plans = session.planner.describe(snapshot.connection, session.slot, tables).usable_plans()
        for plan in plans.values():
            if plan.description.membership is None and not session.is_apart:
                raise Outdated(f"{plan.table.name} was replaced as its copy began")
        return plans
