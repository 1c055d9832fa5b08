"""What a checkpoint holds for MySQL."""

from __future__ import annotations

import json
from typing import NamedTuple

from corrie.replication.mysql.log import Commit
from corrie.replication.mysql.named_columns import NamedColumns
from corrie.store.format.position import Checkpoint, Position

_KIND = "mysql"


class Bookmark(NamedTuple):
    position: Position
    last_commit: Commit
    """Another server, or this one after a restore or a reset, has something else in its place."""
    restart_place: int
    copies: dict[str, str]
    """For each type, the fingerprint of its plan when it was last copied."""
    named: dict[str, NamedColumns]
    numbers: dict[str, list[str]]
    """For each type, the `tinyint(1)` columns that are no booleans."""

    @classmethod
    def of(cls, checkpoint: Checkpoint | None) -> Bookmark | None:
        """`None` also for the checkpoint of another kind of source."""
        details = json.loads(checkpoint.details or "{}") if checkpoint else {}
        if checkpoint is None or details.pop("kind", None) != _KIND:
            return None
        return cls(
            checkpoint.position, **details | {"last_commit": Commit(*details["last_commit"])}
        )

    @property
    def checkpoint(self) -> Checkpoint:
        details = {"kind": _KIND, **self._asdict()}
        del details["position"]
        return Checkpoint(self.position, json.dumps(details, separators=(",", ":")))
