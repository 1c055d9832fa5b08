"""What a checkpoint holds for PostgreSQL, and whether the log still goes on from it."""

from __future__ import annotations

import json
from typing import Any, NamedTuple

from corrie.replication.positions.postgres import ERA_HEX, LOG_ID, LSN_BITS, START_BITS
from corrie.replication.postgres.log import Commit
from corrie.replication.postgres.named_columns import NamedColumns
from corrie.replication.postgres.plans import Fingerprint
from corrie.replication.postgres.slot import Slot
from corrie.store.format.position import Checkpoint, Position

_KIND = "postgresql"
_ORIGIN = f"SELECT {LOG_ID}, {ERA_HEX}, (pg_current_wal_lsn() - '0/0')::bigint"


def end_of_log(connection: Any) -> Position:
    log_id, era, lsn = connection.execute(_ORIGIN).fetchone()
    return Position(log_id, int(era, 16) << LSN_BITS | lsn)


def lsn_at(position: Position) -> int:
    return position.offset % (1 << LSN_BITS)


def moved_to(position: Position, lsn: int) -> Position:
    """Another place in the same run of the server."""
    return Position(position.log, position.offset - lsn_at(position) + lsn)


def _timeline_at(position: Position) -> int:
    return position.offset >> (START_BITS + LSN_BITS)


class Bookmark(NamedTuple):
    position: Position
    database: str
    slot: str
    publication_id: int | None
    last_commit: Commit
    """Of the slot's transactions. A restored server may have others in the same places."""
    copies: dict[str, Fingerprint]
    """For each type, its plan when it was last copied."""
    named: dict[str, NamedColumns]
    """By type, where there is anything to remember."""

    @classmethod
    def of(cls, checkpoint: Checkpoint | None) -> Bookmark | None:
        """`None` also for the checkpoint of another kind of source."""
        details = json.loads(checkpoint.details or "{}") if checkpoint else {}
        if checkpoint is None or details.get("kind") != _KIND:
            return None
        return cls(
            position=checkpoint.position,
            database=details["database"],
            slot=details["slot"],
            publication_id=details["publication_id"],
            last_commit=Commit(*details["last_commit"]),
            copies={name: Fingerprint(*it) for name, it in details["copies"].items()},
            named={name: NamedColumns(*it) for name, it in details["named"].items()},
        )

    @property
    def checkpoint(self) -> Checkpoint:
        details = {"kind": _KIND, **self._asdict()}
        del details["position"]
        return Checkpoint(self.position, json.dumps(details, separators=(",", ":")))

    def obstacle(self, slot: Slot, end: Position) -> str | None:
        """Why the slot cannot go on from here, if that shows without reading it."""
        state, lsn = slot.state(), lsn_at(self.position)
        if end.log != self.position.log or slot.name != self.slot:
            return "the dataset came from another database or slot"
        if _timeline_at(end) != _timeline_at(self.position) or lsn_at(end) < lsn:
            return "the server has failed over, or was restored from a backup"
        if state is None or state.is_lost:
            return f"the slot {slot.name} is gone, or has lost the log that it held"
        if slot.publication_id() != self.publication_id:
            return f"the publication {slot.name} was dropped or altered"
        if state.confirmed_lsn > lsn:
            return f"the slot {slot.name} is ahead of the dataset"
        return None
