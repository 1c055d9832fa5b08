"""How far into a database's log a dataset has come.

A checkpoint is kept in the metadata of the head and the announcement. So it is committed with its
version, it is absent under a pin, and a version from any other producer removes it.
"""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import NamedTuple

from corrie.errors import UsageError

_POSITION_KEY = "corrie.position"
_DETAILS_KEY = "corrie.source"
_FOREIGN_KEYS_KEY = "corrie.foreign_keys"
_TEXT = re.compile(r"([0-9a-z]{1,40})-([0-9a-f]{1,40})")


class Position(NamedTuple):
    """A place in a log. Its text is `<log>-<offset in hex>`."""

    log: str
    """Identifies the server whose log it is. Places in different logs have no order."""
    offset: int

    @classmethod
    def parse(cls, text: object) -> Position:
        match = _TEXT.fullmatch(text) if isinstance(text, str) else None
        if match is None:
            raise UsageError(
                f"{text!r:.60} is not a position; get one from corrie.replication.position"
            )
        return cls(match[1], int(match[2], 16))

    def has_reached(self, other: Position) -> bool:
        return self.log == other.log and self.offset >= other.offset

    def __str__(self) -> str:
        return f"{self.log}-{self.offset:x}"


class ForeignKey(NamedTuple):
    """The `fields` of a record of `type` equal the `target_fields` of one of `target`."""

    type: str
    fields: tuple[str, ...]
    target: str
    target_fields: tuple[str, ...]


class Checkpoint(NamedTuple):
    position: Position
    """The version holds every transaction that was committed before this."""
    details: str = ""
    """What else the source needs in order to go on from there."""
    foreign_keys: tuple[ForeignKey, ...] = ()

    @classmethod
    def in_metadata(cls, metadata: Mapping[str, str]) -> Checkpoint | None:
        if _POSITION_KEY not in metadata:
            return None
        try:
            position = Position.parse(metadata[_POSITION_KEY])
            listed = json.loads(metadata.get(_FOREIGN_KEYS_KEY, "[]"))
            keys = [ForeignKey(a, tuple(ours), b, tuple(theirs)) for a, ours, b, theirs in listed]
        except (UsageError, ValueError, TypeError):
            return None
        return cls(position, metadata.get(_DETAILS_KEY, ""), tuple(keys))

    def as_metadata(self) -> dict[str, str]:
        return {
            _POSITION_KEY: str(self.position),
            _DETAILS_KEY: self.details,
            _FOREIGN_KEYS_KEY: json.dumps(self.foreign_keys, separators=(",", ":")),
        }
