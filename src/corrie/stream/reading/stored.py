"""A rollup as the descriptions of its tables give it."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

from corrie.engine.state import State
from corrie.errors import UsageError
from corrie.stream.compiler.expressions import FUNCTIONS, parse
from corrie.stream.compiler.measures import BUILT_IN, Measure, Measures
from corrie.stream.compiler.program import Program
from corrie.stream.compiler.scope import Scope
from corrie.stream.model.buckets import Width
from corrie.stream.model.covering import KeptBuckets
from corrie.stream.publishing.tags import descriptions_in
from corrie.stream.reporting import logger
from corrie.stream.saving.catalog import Description
from corrie.stream.saving.completeness import kept_buckets
from corrie.stream.settings import error_context, suggestion

Functions = Mapping[str, type[Measure]]


@dataclass(frozen=True)
class StoredRollup:
    name: str
    tables: Mapping[str, Description]

    @cached_property
    def current(self) -> Description:
        """A table that the rollup still has, which says what its keys and measures are."""
        return _current(self.tables.values())

    @property
    def keys(self) -> list[str]:
        return list(self.current.identity["by"])

    @property
    def definitions(self) -> dict[str, str]:
        """The expression of each measure."""
        known = {name.lower(): text for name, text in self.current.measures.items()}
        return {name: known[name.lower()] for name in self.current.outputs}

    @cached_property
    def widths(self) -> dict[Width, str]:
        """The name of the table of each width, finest first. A running total has none."""
        found = [(it.width, name) for name, it in self.tables.items() if it.is_of_buckets]
        return dict(sorted(found, key=lambda pair: pair[0].micros))

    @property
    def kept(self) -> KeptBuckets:
        return kept_buckets([self.tables[name] for name in self.widths.values()])

    def types(self) -> Description:
        """A new description with the kinds that the columns have had in any table."""
        types = Description({})
        for table in self.tables.values():
            for name, kinds in table.kinds.items():
                types.observe(name, kinds)
            for name, places in table.places.items():
                types.places[name] = max(places, types.places.get(name, 0))
        return types

    def measures(self, names: Sequence[str] | None, functions: Functions) -> Measures:
        """Compiles these measures, or else all whose functions are known."""
        definitions = self.definitions
        with error_context("measures"):
            for name in names or ():
                if name not in definitions:
                    raise UsageError(f"{self.name} has no {name}; {suggestion(name, definitions)}")
            chosen = {}
            for name in definitions if names is None else names:
                if unknown := _called_in(definitions[name]) - functions.keys():
                    problem = f"{name} needs the class of {min(unknown)}(); give it in functions="
                    if names is not None:
                        raise UsageError(problem)
                    logger.warning("%s", problem)
                else:
                    chosen[name] = definitions[name]
            if not chosen:
                raise UsageError(f"name at least one of {', '.join(definitions)}")
        identity = self.current.identity
        has_time, has_weight = bool(identity["time"]), "weight" in identity
        return _compiled(self.name, (*chosen.items(),), (*functions.items(),), has_time, has_weight)


def rollups_of(descriptions: Mapping[str, Description]) -> dict[str, StoredRollup]:
    tables: dict[str, dict[str, Description]] = {}
    for name, description in descriptions.items():
        if description.label is not None:
            tables.setdefault(description.rollup_name(name), {})[name] = description
    return {name: StoredRollup(name, _in_use(found)) for name, found in sorted(tables.items())}


def rollups_in(state: State) -> dict[str, StoredRollup]:
    """Those that were published with their sketches."""
    return rollups_of(descriptions_in(state.tags))


def _current(tables: Iterable[Description]) -> Description:
    return max(tables, key=lambda it: (not it.is_trailing, it.last_save, -it.complete_from_micros))


def _in_use(tables: Mapping[str, Description]) -> dict[str, Description]:
    """Leaves out the tables of an earlier rollup of that name, which had other keys."""

    def key_of(table: Description) -> tuple[list[str], bool]:
        return list(table.identity["by"]), bool(table.label)

    key = key_of(_current(tables.values()))
    return {name: it for name, it in tables.items() if key_of(it) == key}


@lru_cache(1024)
def _called_in(definition: str) -> frozenset[str]:
    """The user's own functions."""
    calls = (it.func for it in ast.walk(parse(definition)) if isinstance(it, ast.Call))
    names = {it.id for it in calls if isinstance(it, ast.Name)}
    return frozenset(names - {*BUILT_IN, *FUNCTIONS, "lookup"})


@lru_cache(64)
def _compiled(
    name: str,
    definitions: tuple[tuple[str, str], ...],
    functions: tuple[tuple[str, type[Measure]], ...],
    has_time: bool,
    has_weight: bool,
) -> Measures:
    # No event is ever read, so any field can stand for the time and the weight.
    scope = Scope(name, Program(), {}, {}, "ms", None)
    time = scope.time("_time")[0] if has_time else None
    weight = scope.weight("_weight")[0] if has_weight else None
    return Measures(scope, dict(definitions), dict(functions), time, weight)
