"""From the log, and from copies where the log is not enough, to steps.

The catalog tells only the present, and the log has rows without names. So a plan holds from its
table's copy until the log has a statement that may have changed the table, which is then copied
again. For a copy, the log is read up to the snapshot, so all tables are from the same moment.
"""

from __future__ import annotations

import logging
from collections.abc import Collection, Generator, Iterator
from itertools import count

import pyarrow as pa

from corrie.engine.state import State
from corrie.replication.copying import Copy, replacements
from corrie.replication.mysql.bookmark import Bookmark
from corrie.replication.mysql.changed_rows import ChangedRows
from corrie.replication.mysql.changes import Changes
from corrie.replication.mysql.lag import LagMeter
from corrie.replication.mysql.log import Log
from corrie.replication.mysql.places import file_number
from corrie.replication.mysql.planner import Survey
from corrie.replication.mysql.plans import Plan
from corrie.replication.mysql.session import Session
from corrie.replication.mysql.snapshot import Snapshot
from corrie.replication.mysql.statements import Effect
from corrie.replication.mysql.ticks import place_of, tick_of
from corrie.replication.mysql.wire import Connection
from corrie.replication.planning import foreign_keys, warn_of_missing
from corrie.replication.positions.mysql import position_at
from corrie.replication.source import Drop, Outdated, Refusal, Step
from corrie.runtime import env
from corrie.store.format.position import Checkpoint

_log = logging.getLogger("corrie.replication")

_IDLE_BYTES = 16 << 20
"""While only other tables change, the checkpoint moves on after so much, or into a new file."""
_SURVEY_SECONDS = 5.0
"""The catalog may change without a trace in the log, by `sql_log_bin = 0`."""
_QUIET_ATTEMPTS = 100
_NO_PAUSE = "a copy waits for a pause in DDL, or in deletes that cascade"


class MySQLFeed:
    def __init__(
        self,
        session: Session,
        survey: Survey,
        log: Log,
        bookmark: Bookmark | None,
        copy: Collection[str],
    ) -> None:
        """The log is at the bookmark, unless it has yet to be read, and then all is copied."""
        self._session, self._survey, self._log = session, survey, log
        self._copies = bookmark.copies if bookmark else {}
        self._is_first = True
        is_resumed = bookmark is not None and log.last_commit == bookmark.last_commit
        tick = tick_of(bookmark.position) if bookmark and is_resumed else 0
        self._changes = Changes(session.connection, session.planner, session.ticks, tick)
        current = {name: it for name, it in survey.plans.items() if self._is_copied(it)}
        self._changes.follow({n: it for n, it in current.items() if is_resumed and n not in copy})
        self._first_tick = session.ticks.write()
        self._published_place = self._ticked_place = log.place
        self._published_bytes = 0
        self._copied_at = 0.0
        self._surveyed_at = env.monotonic()
        self._meter = LagMeter(session.connection, log, session.context.lag)
        warn_of_missing(survey.missing, ())

    @property
    def checkpoint(self) -> Checkpoint:
        session, log, plans = self._session, self._log, self._survey.plans
        bookmark = Bookmark(
            position=position_at(session.catalog.database, self._changes.tick, log.last_commit.end),
            last_commit=log.last_commit,
            restart_place=log.restart_place,
            copies=self._copies,
            named=session.planner.named,
            numbers={name: it.numbers for name, it in plans.items() if it.numbers},
        )
        return bookmark.checkpoint._replace(foreign_keys=tuple(foreign_keys(plans.values())))

    @property
    def has_caught_up(self) -> bool:
        return self._changes.tick >= self._first_tick

    def wait(self) -> None:
        log = self._log
        while not (self._is_first or log.wait() or self._needs_copy()):
            self._meter.measure(log.place)
            if log.read_bytes - self._published_bytes > _IDLE_BYTES:
                return
            # The checkpoint needs a transaction in the new file, before the old one is purged.
            if file_number(log.place) > file_number(max(self._published_place, self._ticked_place)):
                self._session.ticks.write()
                self._ticked_place = log.place

    def read(self, state: State | None, until: Checkpoint | None = None) -> Generator[Step]:
        changes = self._changes
        changes.begin(state)
        yield from changes.read(self._log, until and place_of(until.position))
        if not self._needs_copy():
            yield from changes.steps()
        if self._needs_copy():
            yield from self._copy(state)
        if changes.owes_tick:
            self._session.ticks.write()
        changes.owes_tick = self._is_first = False

    def acknowledge(self) -> None:
        log, lag = self._log, self._session.context.lag
        self._published_place, self._published_bytes = log.last_commit.end, log.read_bytes
        lag.advance(max(self._copied_at, log.last_commit.seconds))
        self._meter.measure(log.place)

    def _needs_copy(self) -> bool:
        changes, survey = self._changes, self._survey
        is_due = env.monotonic() - self._surveyed_at > _SURVEY_SECONDS
        if not survey.plans.keys() == self._copies.keys() == changes.tables.keys():
            return True
        if is_due or changes.effects or survey.tables != self._session.context.tables:
            changes.effects.clear()
            survey = self._look_again()
            changes.forget([name for name, it in survey.plans.items() if not self._is_copied(it)])
        return not survey.plans.keys() == self._copies.keys() == changes.tables.keys()

    def _is_copied(self, plan: Plan) -> bool:
        return plan.fingerprint == self._copies.get(plan.table.type)

    def _look_again(self) -> Survey:
        survey = self._session.planner.survey().usable()
        warn_of_missing(survey.missing, self._survey.missing)
        self._survey, self._surveyed_at = survey, env.monotonic()
        return survey

    def _copy(self, state: State | None) -> Iterator[Step]:
        session = self._session
        for attempt in count():
            if attempt == _QUIET_ATTEMPTS:
                session.context.lag.cause = _NO_PAUSE
                _log.warning("%s", _NO_PAUSE)
            with session.server.connect(is_patient=True) as reader:
                if (yield from self._try_copy(reader)):
                    break
        session.context.lag.cause = None
        plans = self._survey.plans
        session.planner.adopt(plans)
        for name in self._copies.keys() - plans.keys():
            if state is not None and name in state:
                yield Drop(name)
        self._copies = {name: it.fingerprint for name, it in plans.items()}

    def _try_copy(self, reader: Connection) -> Generator[Step, None, bool]:
        """It fails if the log has DDL near the snapshot, or a cascade that it may lack."""
        session, changes, log = self._session, self._changes, self._log
        yield from changes.read(log, session.end())
        changes.effects.clear()
        survey = self._look_again()
        log.watch({*survey.names, session.ticks.name})
        snapshot = Snapshot(reader, session.ticks)
        yield from changes.read(log, snapshot.start)
        followed = {name: it.plan.fingerprint for name, it in changes.tables.items()}
        stale = [name for name, it in survey.plans.items() if followed.get(name) != it.fingerprint]
        changes.follow(survey.plans)
        for message in log.changes(snapshot.end):
            changes.take(message)
        is_altered = any(it.touches(name) for it in changes.effects for name in survey.names)
        if not is_altered and changes.tables.keys() == survey.plans.keys():
            yield from changes.steps(but=stale)
        if is_altered or changes.tables.keys() != survey.plans.keys():
            changes.forget(stale)
            return False
        copies = [self._copy_of(changes.tables[it], snapshot) for it in stale]
        yield from replacements(copies, session.context.progress)
        self._require_unaltered(snapshot)
        self._copied_at = snapshot.time
        return True

    def _copy_of(self, table: ChangedRows, snapshot: Snapshot) -> Copy:
        def batches() -> Iterator[pa.RecordBatch]:
            for batch in table.applied_to(snapshot.rows(plan), self._session.connection):
                self._meter.measure(self._published_place)
                yield batch

        plan = table.plan
        self._require_known_columns(plan)
        estimate = self._session.catalog.estimated_rows(plan.description.id)
        return Copy(plan.table, plan.schema, plan.description.key, estimate, batches())

    def _require_known_columns(self, plan: Plan) -> None:
        planner, is_new = self._session.planner, plan.table.type not in self._copies
        find = planner.unknown_columns if is_new else planner.lost_secrets
        if problems := list(find(plan)):
            raise Refusal(problems)

    def _require_unaltered(self, snapshot: Snapshot) -> None:
        """A query obeys the present catalog, so it may have seen DDL from after its snapshot."""
        if not (
            later := {name: it for name, it in snapshot.locked_at.items() if it > snapshot.end}
        ):
            return
        effects: list[Effect] = []
        with self._session.log(snapshot.end, later) as ahead:
            for name in sorted(later, key=later.__getitem__):
                effects += (it for it in ahead.changes(later[name]) if isinstance(it, Effect))
                if any(it.is_ddl and it.touches(name) for it in effects):
                    raise Outdated(f"{name} was altered as its copy began")
