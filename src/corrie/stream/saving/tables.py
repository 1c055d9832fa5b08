"""One table of a rollup: its columns, and the conversion between groups and its rows."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any
from zoneinfo import ZoneInfo

from corrie.engine.base.memory import Buffer
from corrie.stream.compiler.measures import AccumulatorSpec, Measures
from corrie.stream.databases.protocols import (
    STAMP,
    Columns,
    ColumnType,
    DatabaseError,
    Layout,
    Transaction,
)
from corrie.stream.kernels import codec
from corrie.stream.kernels.groups import Groups
from corrie.stream.kernels.kinds import KIND_OF_TYPE, Kinds
from corrie.stream.model.covering import Run
from corrie.stream.model.definitions import TRAILING_PREFIX, RollupPart
from corrie.stream.reporting import Warnings
from corrie.stream.saving.catalog import Description, column_type
from corrie.stream.saving.results import Results

SKETCH_FIELD = re.compile(r"_state|_sketch_[0-9]+")
"""Matches the names that `state_columns` gives."""

_ONLY_KEY = "key", "all"
"""The key column, and its only value, of a table that has neither `by` nor buckets."""


@dataclass(frozen=True)
class TableSpec:
    """The columns of a table, as the publisher or a query needs to know them."""

    name: str
    key: tuple[str, ...]
    columns: tuple[str, ...]
    expected: Mapping[str, int]
    """The kind of each column that can have only one."""
    lists: Mapping[str, str]
    """For each column that holds a list, whether it is a "histogram" or a "top"."""
    published_states: Sequence[AccumulatorSpec] = ()

    @classmethod
    def of(cls, name: str, key: Mapping[str, int], measures: Measures) -> TableSpec:
        """`key` has the kinds that each key column may have."""
        kinds = {**key, **{it.name: it.node.kinds for it in measures.outputs if it.node}}
        return cls(
            name,
            tuple(key),
            (*key, *(output.name for output in measures.outputs)),
            {column: kind for column, kind in kinds.items() if kind.bit_count() == 1},
            {it.name: it.function or "" for it in measures.outputs if it.node is None},
        )


def state_columns(
    specs: Sequence[AccumulatorSpec], description: Description
) -> dict[str, dict[int, int]]:
    """For each column of states, the stored id of each accumulator in it, by its position."""
    columns: dict[str, dict[int, int]] = {}
    for position, spec in enumerate(specs):
        number = description.id_of(spec.text)
        columns.setdefault(f"_sketch_{number}" if spec.is_sketch else "_state", {})[position] = (
            number
        )
    return columns


class RollupTable:
    def __init__(
        self, part: RollupPart, label: str, span_micros: int, zone: ZoneInfo | None = None
    ) -> None:
        self.part, self.name, self._label = part, part.table_name(label), label
        self.has_buckets = bool(span_micros) and not label.startswith(TRAILING_PREFIX)
        self._identity = {**part.identity, "kind": "rollup", "timezone": zone and zone.key}
        self._warnings = Warnings()
        self._results = Results(self.name, part.measures, span_micros)
        key = {name: node.kinds for name, node in part.keys.items()}
        key |= {"bucket": Kinds.TIME} if self.has_buckets else {}
        self.spec = TableSpec.of(self.name, key or {_ONLY_KEY[0]: Kinds.TEXT}, part.measures)
        if part.publishes_sketches:
            self.spec = replace(self.spec, published_states=part.measures.specs)

    def open(self, stored: Description | None) -> None:
        """Continues from the table's stored description, if it has one."""
        self.description = description = stored or Description(self._identity)
        definitions = {output.name: output.definition for output in self.part.measures.outputs}
        description.label, description.timezone = self._label, self.part.timezone
        if description.is_trailing and description.measures != definitions:
            # A window's rows are computed afresh, so its measures may change freely.
            description.measures, description.window = {}, None
        description.adopt(self.name, self._identity, definitions)
        description.outputs = list(definitions)
        columns = state_columns(self.part.measures.specs, description)
        self._state_columns = {name: codec.StateColumn(ids) for name, ids in columns.items()}

    @property
    def layout(self) -> Layout:
        spec, columns = self.spec, dict[str, ColumnType | None]()
        for name in spec.columns:
            kinds = spec.expected.get(name, 0) | self.description.kinds.get(name, 0)
            columns[name] = "json" if name in spec.lists else column_type(kinds)
        columns |= {STAMP: "integer", **dict.fromkeys(self._state_columns, "bytes")}
        # With the bucket in front, new rows go at the end of the index, and old ones expire fast.
        key = ("bucket", *spec.key[:-1]) if self.has_buckets else spec.key
        has_sketches = any(it.is_sketch for it in self.part.measures.specs)
        return Layout(self.name, columns, key, "bucket" if self.has_buckets else None, has_sketches)

    def keys_of(self, groups: Groups, selection: Buffer) -> dict[str, list[Any]]:
        names = list(self.part.keys)
        keys = dict(zip(names, codec.keys_of(groups, selection, len(names)), strict=True))
        if self.has_buckets:
            return {**keys, "bucket": codec.buckets_of(groups, selection)}
        return keys or {_ONLY_KEY[0]: [_ONLY_KEY[1]] * (selection.size // 4)}

    def load(self, transaction: Transaction, groups: Groups, keys: Columns) -> None:
        """Merges the stored rows with these keys into `groups`."""
        layout = self.layout
        rows = transaction.states(layout, list(self._state_columns), keys)
        if not self.part.keys and not self.has_buckets:
            rows = (row[1:] for row in rows)
        booleans = [self.description.kinds.get(name) == Kinds.BOOL for name in self.part.keys]
        try:
            columns = list(self._state_columns.values())
            codec.load(groups, rows, self.has_buckets, booleans, columns)
        except ValueError as error:
            raise DatabaseError(f"cannot read the table {self.name}: {error}") from error

    def buckets(self, transaction: Transaction, run: Run) -> Iterator[Groups]:
        """Yields the stored rows of each bucket in turn, in the same object."""
        groups, bucket = Groups(self.part.measures.accumulators), run.start
        while bucket < run.end:
            groups.clear()
            self.load(transaction, groups, {"bucket": [codec.bucket_text(bucket)]})
            yield groups
            bucket = run.width.after(bucket)

    def write(self, transaction: Transaction, groups: Groups, selection: Buffer) -> Columns:
        """Returns the columns that are published."""
        if not selection.size:
            return {}
        before, known = self.layout, set(self.description.kinds)
        rows = self.keys_of(groups, selection)
        for name in self.part.keys:
            self.description.observe(name, KIND_OF_TYPE[type(rows[name][0])])
        rows |= self._results.columns(groups, selection, self.description)
        if self.name == self.part.table_names[0]:
            self._warn_of_nulls(self.description.kinds.keys() - known)
        if self.layout != before:
            transaction.ensure_table(self.layout)
        stamps = [transaction.last_save + 1] * (selection.size // 4)
        states = {name: it.values(groups, selection) for name, it in self._state_columns.items()}
        transaction.put(self.layout, {**rows, STAMP: stamps, **states})
        return rows | states if self.spec.published_states else rows

    def delete(
        self, transaction: Transaction, start: int | None = None, end: int | None = None
    ) -> None:
        """Deletes rows that have not expired, which the dataset cannot know by itself."""
        transaction.delete(self.layout, start, end)
        self.description.rewritten_save = transaction.last_save + 1

    def _warn_of_nulls(self, new_columns: Collection[str]) -> None:
        """Warns of measures with no value, since a misspelt field silently reads as null."""
        for it in self.part.measures.outputs:
            is_null = it.name in new_columns and not self.description.kinds[it.name]
            if is_null and not it.is_derived and "where=" not in it.definition:
                problem = f"{self.part.name}.{it.name} has no value yet"
                self._warnings.warn(it.name, f"{problem}; check the fields in {it.definition}")
