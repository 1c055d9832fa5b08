"""In MySQL a position is a *tick*, which is written to a small table and so to the binlog.

A place in the binlog would not do: it goes back after a RESET, a restore or a failover, and nothing
that an application may ask tells that it has. A tick is the server's clock in microseconds, or one
more than the greatest tick in the table if that is later. A dataset's position is the greatest tick
that its replicator has read.

So a wait cannot end early. Commits become visible in the order of the binlog. Every tick that the
log has before a write is therefore in the table once that write is committed, and the writer's own
is greater. Only where a restore or a failover has lost ticks does this rest on the clock.
"""

from __future__ import annotations

import hashlib

from corrie.errors import UsageError
from corrie.replication.positions.exchange import Exchange, InTransaction
from corrie.store.format.position import Position

TABLE = "corrie_positions"
DEFINITION = "(slot INT PRIMARY KEY, tick BIGINT NOT NULL) ENGINE = InnoDB"
PLACE_BITS = 72
"""Below its tick, a dataset's position has its place in the binlog. An application's has zeros."""

_SLOTS = 64
"""With one row, each position would wait for the commit of the one before."""
_CLOCK = "TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6))"
NEXT_TICK = f"GREATEST({_CLOCK}, (SELECT COALESCE(MAX(tick), 0) + 1 FROM {TABLE}))"
_TICK = "SELECT CONCAT({}, ' ', DATABASE()) AS tick"
_IN_TRANSACTION = 1568
_DENIED = 1142
_NO_SUCH_TABLE = 1146
_NO_DATABASE = 1046


def exchange() -> Exchange:
    try:
        return (yield from _exchange())
    except Exception as error:
        if (code := _code_of(error)) == _IN_TRANSACTION:
            raise InTransaction from None
        if code == _NO_DATABASE:
            raise UsageError("a position needs a connection that has a database") from None
        if code == _DENIED:
            raise UsageError(
                f"a position is written to the table {TABLE}, which this user may not do; "
                f"GRANT SELECT, INSERT, UPDATE ON {TABLE} to the user"
            ) from None
        raise


def writing(tick: int) -> str:
    return (
        f"INSERT INTO {TABLE} VALUES (MOD(CONNECTION_ID(), {_SLOTS}), {tick}) "
        f"ON DUPLICATE KEY UPDATE tick = GREATEST(tick + 1, {tick})"
    )


def position_at(database: str, tick: int, place: int = 0) -> Position:
    """The log is named after the database, since a failover changes all else."""
    log = hashlib.blake2b(database.encode(), digest_size=6).hexdigest()
    return Position(log, tick << PLACE_BITS | place)


def _exchange() -> Exchange:
    # The server refuses this inside a transaction, which not every driver can tell.
    yield "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"
    found = (yield from _unless_absent(_TICK.format(NEXT_TICK))) or (yield _TICK.format(_CLOCK))
    tick, _, database = found.partition(" ")
    yield from _unless_absent(writing(int(tick)))
    return str(position_at(database, int(tick)))


def _unless_absent(statement: str) -> Exchange:
    """The replicator makes the table, and then writes a later tick than any that was left out."""
    try:
        return (yield statement)  # type: ignore[no-any-return]
    except Exception as error:
        if _code_of(error) != _NO_SUCH_TABLE:
            raise
        return ""


def _code_of(error: Exception) -> object:
    """Every driver puts it first. SQLAlchemy wraps the driver's error."""
    return next(iter(getattr(error, "orig", error).args), None)
