"""`Rollup` and `Records` say what a pipeline keeps. A *part* is one of them in compiled form.

A definition compiles itself once as it is made, so that a mistake is raised where it was written.
"""

from __future__ import annotations

import ast
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal, TypeAlias

from corrie.errors import UsageError
from corrie.runtime.durations import Duration
from corrie.schema.wellknown import WRAPPER_NAMES
from corrie.stream.compiler.expressions import FUNCTIONS
from corrie.stream.compiler.measures import Measure, Measures
from corrie.stream.compiler.program import Node, Program
from corrie.stream.compiler.scope import Scope
from corrie.stream.kernels.kinds import VALUES, Kinds
from corrie.stream.model.buckets import DAY, ZONE_STEP, Width, label_of, micros_of, zone_of
from corrie.stream.settings import error_context

TRAILING_PREFIX = "last_"

_KEYS = Kinds.BOOL | Kinds.INT | Kinds.TEXT
_KEPT = VALUES | Kinds.DECIMAL | Kinds.NONE
# A user's function cannot have these names. Adding one would break the configs that use it.
_RESERVED = (
    *("count", "sum", "min", "max", "mean", "first", "last"),
    *("distinct", "percentile", "histogram", "top"),
    *(name for name in FUNCTIONS if name != "decimal"),
)
_MEASURE_METHODS = ("add", "merge", "result", "to_bytes", "from_bytes")
_FINE_ENOUGH_BUCKETS = 120
_DATASET_TYPES = (*WRAPPER_NAMES.values(), "DateTime", "ListOfLong")


@dataclass(frozen=True)
class Rollup:
    """Measures of the events that share their `by` fields and a bucket of time.

    docs/rollups.md describes each setting.
    """

    name: str
    _: KW_ONLY
    measures: Mapping[str, str]
    by: str | Sequence[str] = ()
    time: str | None = None
    every: Duration | Sequence[Duration] = ()
    last: Duration | Sequence[Duration] = ()
    keep: Duration | Mapping[Any, Duration] | None = None
    where: str | None = None
    fields: Mapping[str, str] = field(default_factory=dict)
    types: Mapping[str, str | type] = field(default_factory=dict)
    time_unit: str = "ms"
    timezone: str | None = None
    max_groups: int = 1_000_000
    functions: Mapping[str, type[Measure]] = field(default_factory=dict)
    weight: str | None = None
    clock: Literal["event", "wall"] = "event"
    publish_sketches: bool = False

    def __post_init__(self) -> None:
        part_of(self, Program())


@dataclass(frozen=True)
class Records:
    """Events kept as they are, in a table of the database that is not published.

    `fields` names the columns, or maps each column to an expression.
    """

    name: str
    _: KW_ONLY
    fields: Sequence[str] | Mapping[str, str]
    where: str | None = None
    time: str | None = None
    keep: Duration | None = None
    types: Mapping[str, str | type] = field(default_factory=dict)
    time_unit: str = "ms"
    clock: Literal["event", "wall"] = "event"

    def __post_init__(self) -> None:
        part_of(self, Program())


class RollupPart:
    def __init__(self, rollup: Rollup, program: Program) -> None:
        self.name, self.max_groups = rollup.name, rollup.max_groups
        fields, types = _mapping(rollup, "fields"), _mapping(rollup, "types")
        scope = Scope(self.name, program, fields, types, rollup.time_unit, rollup.where)
        self.scope = scope
        self.time, time_text = _time(scope, rollup.time)
        self.follows_clock = _follows_clock(rollup)
        self.weight, weight_text = _weight(scope, rollup.weight)
        with error_context("publish_sketches"):
            if not isinstance(rollup.publish_sketches, bool):
                raise UsageError(f"expected true or false, not {rollup.publish_sketches!r:.40}")
        self.publishes_sketches, self.timezone = rollup.publish_sketches, rollup.timezone
        self.keys: dict[str, Node] = {}
        self.key_texts: dict[str, str] = {}
        taken = ["bucket"] if self.time else []
        with error_context("by"):
            for name in _list(rollup.by):
                _reserve_column(name, taken)
                tree = scope.resolve(scope.named(name))
                self.keys[name] = scope.checked(tree, scope.compiler.value(tree), _KEYS, True)
                scope.checked(tree, program.apply("publishable", self.keys[name]), _KEYS)
                self.key_texts[name] = ast.unparse(tree)
        self.widths = _widths(rollup)
        with error_context("last"):
            self.trailing = {label: self._source_of(label) for label in _labels(rollup.last)}
        with error_context("max_groups"):
            if type(self.max_groups) is not int or not 0 < self.max_groups < 2**31:
                raise UsageError(f"expected a count from 1 up, not {self.max_groups!r:.40}")
        texts = _mapping(rollup, "measures")
        self.functions = _functions(_mapping(rollup, "functions"))
        with error_context("measures"):
            if not texts:
                raise UsageError('a rollup needs at least one, such as calls = "count()"')
            for name in texts:
                _reserve_column(name, taken if self.keys else [*taken, "key"])
                taken.append(name)
            self.measures = Measures(scope, texts, self.functions, self.time, self.weight)
        # Workers use buckets so fine that each lies within one bucket of every width.
        self.grain_micros = math.gcd(*(ZONE_STEP if it.zone else it.micros for it in self.widths))
        self.identity = {
            "by": self.key_texts,
            "time": time_text if self.widths[0].micros else None,
            "where": scope.where_text,
            **({"weight": weight_text} if weight_text else {}),
        }
        """The settings that may not change once the tables have rows."""

    def table_name(self, label: str) -> str:
        return f"{self.name}_{label}" if label else self.name

    @property
    def table_names(self) -> list[str]:
        labels = [
            *(it.label for it in self.widths),
            *(TRAILING_PREFIX + it for it in self.trailing),
        ]
        return [self.table_name(label) for label in labels]

    def _source_of(self, label: str) -> Width:
        span = micros_of(label)
        fitting = [
            width
            for width in self.widths
            if width.micros and span % width.micros == 0 and not width.zone
            if width.keep_micros is None or width.keep_micros >= span
        ]
        if not fitting:
            raise UsageError(
                f"{label} must be a multiple of a width in every= that is kept so long"
            )
        return next((it for it in fitting if span <= it.micros * _FINE_ENOUGH_BUCKETS), fitting[-1])


class RecordsPart:
    def __init__(self, records: Records, program: Program) -> None:
        self.name = records.name
        computed = _mapping(records, "fields") if isinstance(records.fields, Mapping) else {}
        types = _mapping(records, "types")
        scope = Scope(self.name, program, computed, types, records.time_unit, records.where)
        self.scope = scope
        self.time, _ = _time(scope, records.time)
        self.follows_clock = _follows_clock(records)
        self.time_column = records.time and (records.time if "." not in records.time else "time")
        self.columns: dict[str, Node] = {}
        if self.time is not None and self.time_column is not None:
            self.columns[self.time_column] = self.time
        with error_context("fields"):
            for name in list(computed) or _list(records.fields):
                if name != self.time_column:
                    _reserve_column(name, list(self.columns))
                    tree = scope.resolve(scope.named(name))
                    node = scope.compiler.value(tree)
                    self.columns[name] = scope.checked(tree, node, _KEPT, True)
            if not self.columns:
                raise UsageError("name at least one field to keep")
        with error_context("keep"):
            if records.keep is not None and self.time is None:
                raise UsageError("it counts back from event times, so it needs time=")
            keep_micros = None if records.keep is None else micros_of(records.keep)
        self.width = Width("", 1, keep_micros=keep_micros)
        self.table_names = [self.name]


Part: TypeAlias = RollupPart | RecordsPart


def part_of(definition: object, program: Program) -> Part:
    if not isinstance(definition, Rollup | Records):
        raise UsageError(f"a pipeline takes a list of Rollup and Records, not {definition!r:.60}")
    name = definition.name
    with error_context(str(name)):
        if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z]\w{0,47}", name, re.ASCII):
            raise UsageError("a name is a letter, then up to 47 letters, digits and underscores")
        if name.lower().startswith(("corrie_", "sqlite_")) or name in _DATASET_TYPES:
            raise UsageError("this name is reserved; choose another")
        if isinstance(definition, Rollup):
            return RollupPart(definition, program)
        return RecordsPart(definition, program)


def _time(scope: Scope, name: str | None) -> tuple[Node | None, str | None]:
    with error_context("time"):
        return (None, None) if name is None else scope.time(name)


def _weight(scope: Scope, text: str | None) -> tuple[Node | None, str | None]:
    with error_context("weight"):
        return (None, None) if text is None else scope.weight(text)


def _follows_clock(definition: Rollup | Records) -> bool:
    with error_context("clock"):
        if definition.clock not in ("event", "wall"):
            raise UsageError(f'expected "event" or "wall", not {definition.clock!r:.40}')
        if definition.clock == "wall" and definition.time is None:
            raise UsageError("it moves last= and keep=, so it needs time=")
    return definition.clock == "wall"


def _widths(rollup: Rollup) -> list[Width]:
    with error_context("every"):
        spans = {label: micros_of(label) for label in _labels(rollup.every)}
        if bool(spans) != (rollup.time is not None):
            raise UsageError('time= and every= go together, as in time="time", every=["1m"]')
        finest = min(spans, key=spans.__getitem__, default="")
        for label, span in spans.items():
            if span % spans[finest]:
                raise UsageError(f"{label} is not a multiple of the finest width, {finest}")
    with error_context("timezone"):
        zone = None if rollup.timezone is None else zone_of(rollup.timezone)
    with error_context("keep"):
        keep = rollup.keep
        if keep is not None and not spans:
            raise UsageError("a running total has no buckets to expire; add time= and every=")
        given = keep if isinstance(keep, Mapping) else dict.fromkeys(spans, keep)
        by_label = {label_of(width): span for width, span in given.items()}
        if unknown := by_label.keys() - spans.keys():
            raise UsageError(f"{min(unknown)} is not one of the widths in every=")
        kept = {label: micros_of(span) for label, span in by_label.items() if span is not None}
    return [
        Width(label, span, None if span % DAY else zone, kept.get(label))
        for label, span in sorted(spans.items(), key=lambda item: item[1])
    ] or [Width("", 0)]


def _functions(functions: Mapping[str, Any]) -> Mapping[str, Any]:
    for name, kind in functions.items():
        with error_context(f"functions.{name}"):
            if name in _RESERVED:
                raise UsageError("this name is built in; choose another")
            if not isinstance(kind, type) or not all(hasattr(kind, it) for it in _MEASURE_METHODS):
                raise UsageError(f"expected a class with {', '.join(_MEASURE_METHODS)}")
    return functions


def _reserve_column(name: str, taken: list[str]) -> None:
    """Checks that a column may have this name, and adds it to `taken`."""
    if not name or name[0] == "_" or "." in name or not name.isprintable() or len(name) > 63:
        raise UsageError(
            f"{name!r:.70} cannot name a column, which has no dot, no underscore in front and at "
            "most 63 characters; give it another name in fields="
        )
    if name.lower() in map(str.lower, taken):
        raise UsageError(f"two columns would be named {name}; rename one, if need be in fields=")
    taken.append(name)


def _labels(given: object) -> list[str]:
    return [label_of(width) for width in _items(given)]


def _list(given: object) -> Sequence[str]:
    names = _items(given)
    if not all(isinstance(name, str) for name in names):
        raise UsageError(f"expected a list of text in quotes, not {given!r:.60}")
    return [str(name) for name in names]


def _items(given: object) -> list[object]:
    """A single item is accepted in place of a list."""
    if isinstance(given, Mapping | set | frozenset):
        raise UsageError(f"expected a list of text in quotes, not {given!r:.60}")
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def _mapping(definition: object, key: str) -> Mapping[str, Any]:
    given = getattr(definition, key)
    with error_context(key):
        if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given):
            raise UsageError(f"expected a table of names, not {given!r:.60}")
    return given
