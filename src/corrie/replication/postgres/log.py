"""A slot's stream as whole transactions, in the order of their commits.

- The server sends a transaction only once it has committed: B, its changes, and C. `_open` is set
  from B to C, and `changes` never ends there.
- `_sent_lsn` is how far the server says that it has sent everything, by a C or a keepalive.
  `lsn` is as far as the caller has read, which is less if it asked to stop at a place.
- A transaction is before a place if its commit record starts before it. That shows in its B, so the
  first B that is too late is put back in `_unread`.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

from corrie.replication.positions.postgres import MESSAGE_PREFIX
from corrie.replication.postgres.pgoutput import decode
from corrie.replication.postgres.wire import POSTGRES_EPOCH, TICK_SECONDS, ChangeStream
from corrie.runtime import env

Message: TypeAlias = tuple[Any, ...]

_CHANGES = frozenset("UTRM")
_LONGEST_READ_SECONDS = 0.5
"""While there is a backlog, a version is still published this often."""
_BACKLOG_SECONDS = 1.0
_BACKLOG_WAIT_SECONDS = 0.01
"""With a backlog, more is surely on its way, and few large versions cost less than many small."""


class Commit(NamedTuple):
    lsn: int = 0
    micros: int = 0

    @property
    def time(self) -> float:
        return POSTGRES_EPOCH + self.micros / 1e6


class Log:
    def __init__(self, stream: ChangeStream, lsn: int, require_running: Callable[[], None]) -> None:
        self.lsn = lsn
        """Every transaction that was committed before this has been read, and no other."""
        self.last_commit = Commit()
        self.columns: dict[int, list[tuple[str, int, int]]] = {}
        """For each relation, the name, type and modifier of the values in its rows."""
        self.read_bytes = 0
        self.acknowledge = stream.acknowledge
        self._stream = stream
        self._require_running = require_running
        self._sent_lsn = lsn
        self._open: Commit | None = None
        """The transaction whose changes are arriving."""
        self._open_id = 0
        self._transaction_ids: set[int] = set()
        self._unread: deque[Message] = deque()

    def wait(self) -> bool:
        """Whether a change comes within a tick. Transactions without any are passed over."""
        deadline = env.monotonic() + TICK_SECONDS
        while (left_seconds := deadline - env.monotonic()) > 0:
            message = self._next(left_seconds)
            if message is not None and self._is_change(message):
                self._unread.appendleft(message)
                return True
            self.lsn = self._sent_lsn
        return False

    def changes(self, until_lsn: int | None = None) -> Iterator[Message]:
        """Those of the transactions before `until_lsn`, or else of those that have arrived."""
        deadline = env.monotonic() + _LONGEST_READ_SECONDS
        while True:
            if self._open is None and until_lsn is None:
                message = self._next(0) or self._next_of_backlog()
                if message is None:
                    break
                if env.monotonic() > deadline:
                    self._unread.appendleft(message)
                    break
            elif self._open is None and until_lsn is not None and self._sent_lsn >= until_lsn:
                break
            elif (message := self._next(TICK_SECONDS)) is None:
                self._require_running()
                continue
            if message[0] == "B" and until_lsn is not None and message[1] >= until_lsn:
                self._unread.appendleft(message)
                self._sent_lsn = until_lsn
            elif self._is_change(message):
                yield message
        self.lsn = self._sent_lsn if until_lsn is None else max(self.lsn, until_lsn)

    def take_transaction_ids(self) -> set[int]:
        """Of those with changes that were read since the last call."""
        taken, self._transaction_ids = self._transaction_ids, set()
        return taken

    def _next(self, wait_seconds: float) -> Message | None:
        if not self._unread:
            messages = self._stream.read(wait_seconds)
            self.read_bytes += sum(map(len, messages))
            self._unread += decode(messages)
        return self._unread.popleft() if self._unread else None

    def _next_of_backlog(self) -> Message | None:
        is_behind = env.time() - self.last_commit.time > _BACKLOG_SECONDS
        return self._next(_BACKLOG_WAIT_SECONDS) if is_behind else None

    def _is_change(self, message: Message) -> bool:
        """Takes note of what is not. A request for a position counts as a change."""
        letter = message[0]
        if letter in _CHANGES:
            if self._open is not None:  # A message need not be in a transaction.
                self._transaction_ids.add(self._open_id)
            if letter == "R":
                self.columns[message[1]] = message[2]
            return bool(letter != "M" or message[1] == MESSAGE_PREFIX)
        if letter == "B":
            self._open, self._open_id = Commit(message[1], message[2]), message[3]
        elif letter == "C":
            assert self._open is not None
            self.last_commit, self._open, self._sent_lsn = self._open, None, message[1]
        elif letter == "k":
            self._sent_lsn = max(self._sent_lsn, message[1])
        return False
