"""The description of each table that the database stores, and the changes that it allows.

Nothing is ever removed from a description. So a column keeps its meaning and a state its id, even
if the rollup goes without them for a while.
"""

from __future__ import annotations

import ast
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from functools import cache
from typing import Any

from corrie.stream.databases.protocols import ColumnType, DatabaseError
from corrie.stream.kernels.kinds import NUMBERS, Kinds
from corrie.stream.model.buckets import BEGINNING

_WIDEST_FIRST: dict[Kinds, ColumnType] = {
    Kinds.TEXT: "text",
    Kinds.REAL: "float",
    Kinds.INT: "integer",
    Kinds.TIME: "time",
    Kinds.BOOL: "boolean",
}


@dataclass
class Description:
    """It is stored as JSON, so the names of its fields cannot change."""

    identity: dict[str, Any]
    measures: dict[str, str] = field(default_factory=dict)
    states: list[str] = field(default_factory=list)
    """A state's position here is its id."""
    settled: dict[str, int] = field(default_factory=dict)
    """The fixed kinds of each stored expression."""
    kinds: dict[str, int] = field(default_factory=dict)
    """The kinds of value that each column has held."""
    newest_micros: int = BEGINNING
    horizon_micros: int = BEGINNING
    """Rows before this have expired, in the dataset too."""

    @classmethod
    def parse(cls, text: str) -> Description:
        found = json.loads(text)
        return cls(**{it.name: found[it.name] for it in fields(cls)})

    def text(self) -> str:
        return json.dumps(asdict(self))

    def adopt(self, table: str, identity: Mapping[str, Any], measures: Mapping[str, str]) -> None:
        """Adds new measures, and refuses a change that would mix two meanings in one column."""
        for key in sorted(identity.keys() | self.identity.keys()):
            if _meaning(identity.get(key)) != _meaning(self.identity.get(key)):
                raise DatabaseError(
                    f"the table {table} was filled with {key} = {self.identity.get(key)!r}, and "
                    f"cannot go on with {identity.get(key)!r}; change it back, or give the rollup "
                    "a new name"
                )
        for name, definition in measures.items():
            known = next((it for it in self.measures if it.lower() == name.lower()), name)
            if _meaning(self.measures.setdefault(known, definition)) != _meaning(definition):
                raise DatabaseError(
                    f"the column {table}.{known} holds {self.measures[known]}, and cannot go on as "
                    f"{definition}; change it back, or give the measure a new name"
                )

    def id_of(self, state: str) -> int:
        if _meaning(state) not in map(_meaning, self.states):
            self.states.append(state)
        return list(map(_meaning, self.states)).index(_meaning(state))

    def observe(self, column: str, kinds: int) -> None:
        self.kinds[column] = self.kinds.get(column, 0) | int(kinds) & ~int(Kinds.NONE | Kinds.BAD)


@cache
def column_type(kinds: int) -> ColumnType | None:
    if kinds & Kinds.TIME and kinds & NUMBERS:
        return "text"
    return next((name for kind, name in _WIDEST_FIRST.items() if kinds & kind), None)


def _meaning(definition: object) -> object:
    """A form for comparing definitions, as Python versions print expressions differently."""
    if isinstance(definition, Mapping):
        return [(name, _meaning(text)) for name, text in definition.items()]
    try:
        return ast.dump(ast.parse(definition)) if isinstance(definition, str) else definition
    except SyntaxError:
        return definition
