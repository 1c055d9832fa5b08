"""From the log, and from copies where the log is not enough, to steps.

A `read` takes whole transactions, and then looks at the catalog. If a table needs a copy, it takes
a snapshot, reads on to exactly the snapshot's place in the log, and copies the table from there. So
the copied tables and the others are always from the same moment.
"""

from __future__ import annotations

import logging
import math
from collections.abc import Callable, Collection, Generator, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import pyarrow as pa

from corrie.engine.state import State
from corrie.replication.positions import position as position_of
from corrie.replication.postgres.bookmark import Bookmark, end_of_log, lsn_at, moved_to
from corrie.replication.postgres.catalog import wait_until_visible
from corrie.replication.postgres.changes import Changes
from corrie.replication.postgres.connections import Server
from corrie.replication.postgres.log import Log
from corrie.replication.postgres.planner import Planner
from corrie.replication.postgres.plans import Plan
from corrie.replication.postgres.slot import Slot
from corrie.replication.postgres.snapshot import Snapshot, oldest_writer, take_snapshot
from corrie.replication.source import Context, Drop, Outdated, Progress, Put, Refusal, Replace, Step
from corrie.runtime import env
from corrie.store.format.position import Checkpoint, Position

_log = logging.getLogger("corrie.replication")

_LOOK_SECONDS = 0.5
"""How often the catalog and the slot are looked at, when no change calls for it."""
_PAGE_BYTES = 8192
"""The log may end in a part of a record, which is not sent."""
_QUIET_WAIT_SECONDS = 10.0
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
    is_apart: bool
    """It uses a running replicator's publication, and must not alter that."""

    def plans(self) -> dict[str, Plan]:
        return self.planner.current(self.connection, self.slot, may_unpublish=not self.is_apart)

    def position(self) -> Position:
        return Position.parse(position_of(self.connection))

    def measure_lag(self, position: Position) -> int:
        """Returns where the log ends."""
        state, end, lag = self.slot.state(), end_of_log(self.connection), self.context.lag
        lag.retained_bytes = None if state is None else state.retained_bytes
        lag.behind_bytes = lsn_at(end) - lsn_at(position) if end.has_reached(position) else None
        return lsn_at(end)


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
        self._end_lsn = 0
        """Of the server's log, when it was last looked at."""
        self._current_at = 0.0
        self._looked_at = 0.0
        self._acknowledged_at: float | None = None

    @property
    def checkpoint(self) -> Checkpoint:
        return self._bookmark.checkpoint

    @property
    def has_caught_up(self) -> bool:
        return self._log is not None and self._log.lsn >= lsn_at(self._start)

    def wait(self) -> None:
        context, log = self._session.context, self._log
        if log is None or self._acknowledged_at is None:
            return  # The first read finds out what has to be copied.
        while not log.wait():
            context.require_running()
            if self.has_caught_up and log.lsn >= self._end_lsn - _PAGE_BYTES:
                context.lag.current_at = env.time()
            idle_bytes = log.lsn - lsn_at(self._bookmark.position)
            is_due = idle_bytes and env.monotonic() - self._acknowledged_at > _IDLE_SECONDS
            if is_due or idle_bytes > _IDLE_BYTES:
                return
            if self._look() and self._needs_copy(self._plans):
                return

    def read(self, state: State | None, until: Position | None = None) -> Generator[Step]:
        changes = Changes(self._session.connection, self._plans, state)
        if self._log is not None:
            yield from changes.read(self._log, until and lsn_at(until))
            wait_until_visible(self._session.connection, self._log.transaction_ids)
        if self._needs_copy(changes.tables) or any(it.unknown for it in changes.tables.values()):
            yield from self._copy(changes, state)
        assert self._log is not None
        # If the server was restarted, a position of its new run counts as after all of the old.
        near = self._start if self.has_caught_up else self._bookmark.position
        self._bookmark = self._bookmark._replace(
            position=moved_to(near, self._log.lsn),
            last_commit=self._log.last_commit,
            named=self._session.planner.named,
        )

    def acknowledge(self) -> None:
        assert self._log is not None
        self._log.acknowledge(lsn_at(self._bookmark.position))
        self._acknowledged_at = env.monotonic()
        lag = self._session.context.lag
        lag.current_at = max(lag.current_at or 0, self._current_at, self._log.last_commit.time)
        self._look()

    def _look(self) -> bool:
        """Measures the lag, and says so, if that is due."""
        if is_due := env.monotonic() - self._looked_at >= _LOOK_SECONDS:
            self._end_lsn = self._session.measure_lag(self._bookmark.position)
            self._looked_at = env.monotonic()
        return is_due

    def _needs_copy(self, current: Collection[str]) -> bool:
        plans = self._session.plans()
        is_same_list = plans.keys() == self._bookmark.copies.keys() == set(current)
        return not (is_same_list and all(map(self._is_copied, plans.values())))

    def _is_copied(self, plan: Plan) -> bool:
        return not plan.fingerprint.needs_copy(self._bookmark.copies.get(plan.table.type))

    def _copy(self, changes: Changes, state: State | None) -> Iterator[Step]:
        session = self._session
        listed = session.plans().values()
        if not session.is_apart:
            if session.slot.publication_id() != self._bookmark.publication_id:
                raise Outdated(f"the publication {session.slot.name} was dropped or altered")
            session.slot.publish([it.description for it in listed])
        with self._snapshot() as snapshot:
            plans = self._plans_in(snapshot, listed)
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
            yield from _replacements(snapshot, stale, session.context.progress)
            copies |= {it.table.type: it.fingerprint for it in stale}
            self._log = self._log or self._open_log(snapshot)
        self._plans, self._current_at = plans, snapshot.time
        self._bookmark = self._bookmark._replace(copies=copies)

    @contextmanager
    def _snapshot(self) -> Iterator[Snapshot]:
        """It goes on measuring the lag, and says so if an open transaction keeps it waiting."""
        session, due = self._session, env.monotonic() + _QUIET_WAIT_SECONDS
        lag = session.context.lag

        def while_waiting() -> None:
            session.context.require_running()
            if self._look() and env.monotonic() > due and lag.cause is None:
                lag.cause = f"a copy waits for {oldest_writer(session.connection)} to end"
                _log.warning("%s: %s", session.server.url, lag.cause)

        try:
            name = session.slot.temporary_name()
            with take_snapshot(session.server, name, while_waiting) as snapshot:
                due, lag.cause = math.inf, None
                yield snapshot
        finally:
            lag.cause = None

    def _plans_in(self, snapshot: Snapshot, listed: Collection[Plan]) -> dict[str, Plan]:
        session, tables = self._session, tuple(it.table for it in listed)
        if tables != session.context.tables:
            raise Outdated("a table was added to the list as a copy began")
        plans, problems, _ = session.planner.describe(snapshot.connection, session.slot, tables)
        if problems:
            raise Refusal(problems)
        for plan in plans.values():
            if plan.description.membership is None and not session.is_apart:
                raise Outdated(f"{plan.table.name} was replaced as its copy began")
        return plans


def _replacements(
    snapshot: Snapshot, plans: list[Plan], progress: Progress | None
) -> Iterator[Replace]:
    # A producer that knows all the fields beforehand need not go over a table again for the next.
    for plan in plans if len(plans) > 1 else ():
        yield Replace(
            plan.table.type,
            pa.RecordBatchReader.from_batches(plan.schema, []),
            plan.description.key,
        )
    # The smallest go first, as those are the tables that get truncated and filled again.
    for plan in sorted(plans, key=snapshot.estimated_rows):
        yield Replace(plan.table.type, snapshot.all_rows(plan, progress), plan.description.key)
