"""A broken rule about keys, raised by a C loop. `messages` turns it into the user's error."""

from __future__ import annotations

from enum import Enum, auto


class Rule(Enum):
    ONE_RECORD_A_KEY = auto()
    HELD_RECORDS_STAY = auto()
    ONLY_ROOTS_STAND_ALONE = auto()


class Conflict(Exception):
    def __init__(self, rule: Rule, type_name: str, ordinal: int, other: int) -> None:
        super().__init__(rule, type_name, ordinal, other)
        self.rule, self.type_name = rule, type_name
        self.ordinal, self.other = ordinal, other
