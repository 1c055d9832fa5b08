"""The binlog as whole transactions, in the order of their commits.

- The server writes a transaction when it commits, in one piece. `_is_open` is set from its first
  event to its last, and `changes` never ends there.
- An XA transaction is the exception. Its rows are written when it is prepared, and wait in
  `_prepared` for the statement that commits it.
- Rows that are rolled back reach the log only if their transaction also wrote to a table that
  cannot roll back. That is too rare to hold every transaction in memory for, so it is reported as
  an `Effect` on their tables.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple, TypeAlias

from pymysqlreplication import event as library
from pymysqlreplication.constants import BINLOG
from pymysqlreplication.row_event import DeleteRowsEvent, RowsEvent, WriteRowsEvent

from corrie.replication.mysql.catalog import Name
from corrie.replication.mysql.decoding import Rows
from corrie.replication.mysql.events import Events
from corrie.replication.mysql.places import moved_to, place_at
from corrie.replication.mysql.statements import Effect, effect_of
from corrie.replication.mysql.wire import TICK_SECONDS
from corrie.replication.source import Outdated
from corrie.runtime import env

Message: TypeAlias = Rows | Effect

_LONGEST_READ_SECONDS = 0.5
"""While there is a backlog, a version is still published this often."""
_BACKLOG_SECONDS = 2.0
_BACKLOG_WAIT_SECONDS = 0.01
"""With a backlog, more is surely on its way, and few large versions cost less than many small."""
_NO_FOREIGN_KEY_CHECKS = 2
_STANDALONE, _PREPARED_XA = 1, 64
"""Flags of MariaDB's GTID event, which stands in place of BEGIN and XA START."""
_ANY_TABLE = Effect(is_unbounded=True)


class Commit(NamedTuple):
    """The last event of a transaction."""

    start: int = 0
    end: int = 0
    checksum: int = 0
    seconds: int = 0


class Watched:
    """The tables whose rows are wanted. To the library, it is a container of their bare names."""

    def __init__(self, name_of: Callable[[str, str], Name]) -> None:
        self.name_of = name_of
        self.names: set[Name] = set()
        self.bare_names: set[str] = set()

    def __contains__(self, table: object) -> bool:
        return str(table).lower() in self.bare_names


class _Prepared(NamedTuple):
    start: int
    messages: list[Message]


class Log:
    def __init__(self, events: Events, place: int, watched: Watched) -> None:
        self.place = place
        """Every transaction before this has been read, and no other."""
        self.last_commit = Commit()
        self._events, self._watched = events, watched
        self._is_open = False
        self._written: set[Name] = set()
        """By the open transaction."""
        self._preparing: _Prepared | None = None
        self._xid = ""
        self._prepared: dict[str, _Prepared] = {}
        self._unread: deque[Message] = deque()

    @property
    def read_bytes(self) -> int:
        return self._events.read_bytes

    @property
    def restart_place(self) -> int:
        """Another log that is opened there comes to know all that this one does."""
        return min([self.last_commit.start, *(it.start for it in self._prepared.values())])

    def watch(self, names: Collection[Name]) -> None:
        """Between transactions. A prepared one may have written to a table that is new here."""
        if not self._watched.names.issuperset(names):
            self._prepared.clear()
        self._events.forget_tables()
        self._watched.names = set(names)
        self._watched.bare_names = {it.table.lower() for it in names}

    def wait(self) -> bool:
        """Whether a message comes within a tick. Transactions without any are passed over."""
        deadline = env.monotonic() + TICK_SECONDS
        while not self._unread and (left_seconds := deadline - env.monotonic()) > 0:
            self._take(left_seconds)
        return bool(self._unread)

    def changes(self, until: int | None = None) -> Iterator[Message]:
        """Those of the transactions before `until`, or else of those that have arrived."""
        deadline = env.monotonic() + _LONGEST_READ_SECONDS
        while True:
            while self._unread:
                yield self._unread.popleft()
            if self._is_open or (until is not None and self.place < until):
                self._take(TICK_SECONDS)
            elif until is not None or env.monotonic() > deadline or not self._take_arrived():
                return

    def _take_arrived(self) -> bool:
        return self._take(0) or (self._is_behind() and self._take(_BACKLOG_WAIT_SECONDS))

    def _is_behind(self) -> bool:
        return env.time() - self.last_commit.seconds > _BACKLOG_SECONDS

    def _take(self, wait_seconds: float) -> bool:
        match event := self._events.next(wait_seconds):
            case None:
                return False
            case RowsEvent():
                self._take_rows(event)
            case library.XidEvent():
                self._commit()
            case library.QueryEvent():
                self._take_statement(event.query, event.schema.decode(errors="replace"))
            case library.MariadbGtidEvent():
                if not event.flags & _STANDALONE:
                    self._begin(is_xa=bool(event.flags & _PREPARED_XA))
            case library.XAPrepareEvent():
                self._prepare(is_committed=event.one_phase)
            case library.RotateEvent():
                self._rotate(place_at(event.next_binlog, event.position))
            case _ if event.event_type == BINLOG.INCIDENT_EVENT:
                self._unread.append(_ANY_TABLE)  # The server failed to log something.
                self._commit()
            case _:
                self._move_on()
        return True

    def _take_rows(self, event: Any) -> None:
        if (name := self._watched.name_of(event.schema, event.table)) not in self._watched.names:
            return
        columns = event.columns_present_bitmap
        new_columns = getattr(event, "columns_present_bitmap2", columns)
        self._written.add(name.folded())
        self._add(
            Rows(
                name,
                event.columns,
                None if isinstance(event, WriteRowsEvent) else columns,
                None if isinstance(event, DeleteRowsEvent) else new_columns,
                self._events.rows_of(event),
                is_partial=event.event_type == BINLOG.PARTIAL_UPDATE_ROWS_EVENT,
                cascades=not event.flags & _NO_FOREIGN_KEY_CHECKS,
            )
        )

    def _take_statement(self, text: str, database: str) -> None:
        """The server itself spells those that begin and end transactions."""
        match text.split(" ", 2):
            case ["BEGIN"]:
                self._begin(is_xa=False)
            case ["COMMIT"]:
                self._commit()
            case ["SAVEPOINT", *_]:
                pass
            case ["ROLLBACK", "TO", _]:
                self._undo()
            case ["ROLLBACK"]:
                self._undo()
                self._commit()
            case ["XA", "START", _]:
                self._begin(is_xa=True)
            case ["XA", "END", xid]:
                self._xid = xid
            case ["XA", "COMMIT", xid]:
                known = self._prepared.pop(xid, None)
                self._unread += [_ANY_TABLE] if known is None else known.messages
                self._commit()
            case ["XA", "ROLLBACK", xid]:
                self._prepared.pop(xid, None)
                self._commit()
            case _:
                effect = effect_of(text, database, is_in_transaction=self._is_open)
                if effect.is_garbled or any(map(effect.touches, self._watched.names)):
                    self._add(effect)
                    self._events.forget_tables()
                if not self._is_open:
                    self._commit()

    def _add(self, message: Message) -> None:
        (self._unread if self._preparing is None else self._preparing.messages).append(message)

    def _begin(self, *, is_xa: bool) -> None:
        self._is_open = True
        self._preparing = _Prepared(self.place, []) if is_xa else None

    def _prepare(self, *, is_committed: bool) -> None:
        if self._preparing is not None and is_committed:
            self._unread += self._preparing.messages
        elif self._preparing is not None:
            self._prepared[self._xid] = self._preparing
        self._commit()

    def _undo(self) -> None:
        if self._written:
            self._add(Effect(frozenset(self._written)))

    def _commit(self) -> None:
        start_offset, end_offset, seconds, checksum = self._events.origin
        self._is_open, self._preparing = False, None
        self._written.clear()
        # An offset has 32 bits, so it wraps in a larger transaction, which then ends its file.
        self.place = max(self.place, moved_to(self.place, end_offset))
        start = moved_to(self.place, max(0, start_offset))
        self.last_commit = Commit(start, self.place, checksum, seconds)

    def _move_on(self) -> None:
        if not self._is_open:
            self.place = max(self.place, moved_to(self.place, self._events.origin.end_offset))

    def _rotate(self, place: int) -> None:
        if place < self.place:
            raise Outdated("the binlog was reset")
        if self._is_open:  # The server crashed as it wrote the transaction.
            self._undo()
            self._is_open, self._preparing = False, None
        self.place = place
        self._events.forget_tables()
