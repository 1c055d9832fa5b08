"""`Rollup` and `Records`: what a pipeline is to keep. Each is checked in full as it is made."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any

from corrie.runtime.durations import Duration
from corrie.stream.compiler.program import Program

if TYPE_CHECKING:
    from corrie.stream.compiler.measures import Measure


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

    def __post_init__(self) -> None:
        from corrie.stream.compiler.parts import part_of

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

    def __post_init__(self) -> None:
        from corrie.stream.compiler.parts import part_of

        part_of(self, Program())
