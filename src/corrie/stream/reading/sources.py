"""Where stored rows are read from: a rollup database, or a state that has their sketches."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any, Protocol, TypeAlias

from corrie.consumer import Consumer
from corrie.engine.state import State
from corrie.errors import UsageError
from corrie.stream.databases.opening import open_database
from corrie.stream.databases.protocols import Columns, RowFilter, Snapshot
from corrie.stream.model.buckets import datetime_of, moment_of
from corrie.stream.model.definitions import RollupPart
from corrie.stream.pipeline import Pipeline, core_of
from corrie.stream.reading.stored import Functions, StoredRollup, rollups_in, rollups_of
from corrie.stream.saving.completeness import read_descriptions
from corrie.stream.settings import suggestion

SourceLike: TypeAlias = State | Consumer | Pipeline | str | os.PathLike[str]

_READ_ROWS = 50_000


class Source(Protocol):
    """The rollups at one moment."""

    def rollup(self, name: str) -> StoredRollup: ...

    def rows(self, table: str, names: Sequence[str], chosen: RowFilter) -> Iterator[Columns]:
        """A bucket is text, or microseconds."""


@contextmanager
def open_source(source: SourceLike) -> Iterator[Source]:
    if isinstance(source, State | Consumer):
        yield _StateSource(source if isinstance(source, State) else source.state)
        return
    location = core_of(source).location if isinstance(source, Pipeline) else source
    if not isinstance(location, str | os.PathLike) or os.path.isdir(location):
        raise UsageError(
            "the source is a rollup database's path or URL, a Pipeline, a Consumer or a State, "
            f"not {source!r:.60}; for a store, give Consumer(store)"
        )
    with closing(open_database(location, may_create=False)) as database, database.snapshot() as it:
        yield _DatabaseSource(database.name, it)


def functions_of(source: SourceLike, rollup: str) -> Functions:
    """Only a pipeline has the classes of the user's own measures."""
    parts = core_of(source).plan.parts if isinstance(source, Pipeline) else []
    own = (it for it in parts if isinstance(it, RollupPart) and it.name == rollup)
    return next((part.functions for part in own), {})


class _DatabaseSource:
    def __init__(self, name: str, snapshot: Snapshot) -> None:
        self._name, self.rows = name, snapshot.rows
        self._rollups = rollups_of(read_descriptions(snapshot, snapshot.descriptions()))

    def rollup(self, name: str) -> StoredRollup:
        if name not in self._rollups:
            raise UsageError(
                f"{self._name} has no rollup {name!r}; {suggestion(name, self._rollups)}"
            )
        return self._rollups[name]


class _StateSource:
    def __init__(self, state: State) -> None:
        self._state, self._rollups = state, rollups_in(state)

    def rollup(self, name: str) -> StoredRollup:
        if name not in self._rollups:
            others = f", or {suggestion(name, self._rollups)}" if self._rollups else ""
            raise UsageError(
                f"version {self._state.version} has no sketches of a rollup {name!r}; set "
                f"publish_sketches=True on it, or query its database{others}"
            )
        return self._rollups[name]

    def rows(self, table: str, names: Sequence[str], chosen: RowFilter) -> Iterator[Columns]:
        if table not in self._state:
            return
        keys = chosen.keys
        conditions: dict[str, Any] = {f"{it}__in": keys[it] for it in keys if _is_plain(it)}
        others = {name: set(keys[name]) for name in keys if not _is_plain(name)}
        if chosen.buckets is not None:
            first, end = (datetime_of(moment_of(it)) for it in chosen.buckets)
            conditions |= {"bucket__gte": first, "bucket__lt": end}
        found = self._state[table].where(**conditions)
        for start in range(0, len(found), _READ_ROWS):
            batch = found[start : start + _READ_ROWS].to_arrow(list({*names, *others}))
            for name, allowed in others.items():
                batch = batch.filter([it in allowed for it in batch[name].to_pylist()])
            if batch.num_rows:
                yield {name: _values_of(batch[name]) for name in names}


def _values_of(column: Any) -> Sequence[Any]:
    """A time is given in microseconds."""
    is_time = hasattr(column.type, "tz")
    return list((column.cast("int64") if is_time else column).to_pylist())


def _is_plain(name: str) -> bool:
    """Whether `where` takes the name as it is, and not as a path or an operator."""
    return "__" not in name and not name.endswith("_")
