"""The description of each table that the database stores, and the changes that it allows.

Nothing is ever removed from a description. So a column keeps its meaning and a state its id, even
if the rollup goes without them for a while.
"""

from __future__ import annotations

import ast
import json
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cache, lru_cache
from typing import Any

from corrie.stream.databases.protocols import ColumnType, DatabaseError
from corrie.stream.kernels.kinds import NUMBERS, Kinds
from corrie.stream.model.buckets import BEGINNING, END, Width, micros_of, zone_of
from corrie.stream.model.definitions import TRAILING_PREFIX

_WIDEST_FIRST: dict[Kinds, ColumnType] = {
    Kinds.TEXT: "text",
    Kinds.REAL: "float",
    Kinds.DECIMAL: "decimal",
    Kinds.INT: "integer",
    Kinds.TIME: "time",
    Kinds.BOOL: "boolean",
}


@dataclass
class Description:
    """It is stored as JSON, so the names of its fields cannot change.

    Release 0.1.0 neither writes nor keeps the fields from `label` on.
    """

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
    label: str | None = None
    """The end of a rollup table's name: a width, `last_` and a span, or nothing."""
    outputs: list[str] = field(default_factory=list)
    """The measures that the rollup has now."""
    timezone: str | None = None
    places: dict[str, int] = field(default_factory=dict)
    """The most decimal places that each column has held."""
    oldest_micros: int = END
    """No event that the table was given is older."""
    complete_from_micros: int = BEGINNING
    """The table has missed events before this, because the rollup was run without it."""
    may_have_overflowed: bool = False
    last_save: int = 0
    rewritten_save: int = 0
    """The last save that deleted rows which had not expired."""
    window: dict[str, Any] | None = None
    """For a trailing window, the buckets that its rows were merged from."""

    @classmethod
    def parse(cls, text: str) -> Description:
        return cls.of(json.loads(text))

    @classmethod
    def of(cls, found: Mapping[str, Any]) -> Description:
        return cls(**{it.name: found[it.name] for it in fields(cls) if it.name in found})

    def text(self) -> str:
        return json.dumps(vars(self))

    @property
    def is_of_buckets(self) -> bool:
        return bool(self.label) and not self.is_trailing

    @property
    def is_trailing(self) -> bool:
        return (self.label or "").startswith(TRAILING_PREFIX)

    @property
    def width(self) -> Width:
        """That of a table of buckets."""
        zone = self.identity["timezone"]
        return Width(self.label or "", micros_of(self.label), zone and zone_of(zone))

    def rollup_name(self, table: str) -> str:
        return table.removesuffix(f"_{self.label}") if self.label else table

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
    return _parsed(definition) if isinstance(definition, str) else definition


@lru_cache(1024)
def _parsed(text: str) -> str:
    try:
        return ast.dump(ast.parse(text))
    except SyntaxError:
        return text
