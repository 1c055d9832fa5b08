"""One table of a rollup: its columns, and the conversion between groups and its rows."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any
from zoneinfo import ZoneInfo

from corrie.engine.base.memory import Buffer
from corrie.stream.databases.protocols import (
    STAMP,
    Columns,
    ColumnType,
    DatabaseError,
    Layout,
    Transaction,
)
from corrie.stream.kernels import codec
from corrie.stream.kernels.frame import Frame
from corrie.stream.kernels.groups import Groups
from corrie.stream.kernels.kinds import KIND_OF_TYPE, Kinds
from corrie.stream.model.buckets import SECOND
from corrie.stream.model.definitions import RollupPart
from corrie.stream.reporting import Warnings
from corrie.stream.saving.catalog import Description, column_type

_ONLY_KEY = "key", "all"
"""The key column, and its only value, of a table that has neither `by` nor buckets."""


@dataclass(frozen=True)
class TableSpec:
    """What the publisher needs to know about a table."""

    name: str
    key: tuple[str, ...]
    columns: tuple[str, ...]
    expected: Mapping[str, int]
    """The kind of each column that can have only one."""
    lists: Mapping[str, str]
    """For each column that holds a list, whether it is a "histogram" or a "top"."""
    is_replaced_whole: bool


class RollupTable:
    def __init__(
        self, part: RollupPart, label: str, span_micros: int, zone: ZoneInfo | None = None
    ) -> None:
        self.part, self.name = part, part.table_name(label)
        self.is_trailing = label.startswith("last_")
        self.has_buckets = bool(span_micros) and not self.is_trailing
        self._identity = {**part.identity, "kind": "rollup", "timezone": zone and zone.key}
        self._warnings = Warnings()
        outputs = part.measures.outputs
        seconds = SimpleNamespace(operation="constant", operands=(), value=span_micros // SECOND)
        nodes = part.measures.results.nodes
        self._frame = Frame([seconds if it.value == ("seconds",) else it for it in nodes])
        key = (*part.keys, "bucket") if self.has_buckets else tuple(part.keys) or _ONLY_KEY[:1]
        expected = {"bucket": Kinds.TIME} if self.has_buckets else {key[0]: Kinds.TEXT}
        expected |= {name: node.kinds for name, node in part.keys.items()}
        expected |= {it.name: it.node.kinds for it in outputs if it.node}
        self.spec = TableSpec(
            self.name,
            key,
            (*key, *(output.name for output in outputs)),
            {name: kinds for name, kinds in expected.items() if kinds.bit_count() == 1},
            {it.name: it.definition.partition("(")[0] for it in outputs if it.node is None},
            self.is_trailing,
        )

    def open(self, stored: str | None) -> None:
        """Continues from the table's stored description, if it has one."""
        measures = self.part.measures
        self.description = Description.parse(stored) if stored else Description(self._identity)
        definitions = {output.name: output.definition for output in measures.outputs}
        # A trailing window is recomputed at each save, so its measures may change freely.
        self.description.adopt(self.name, self._identity, {} if self.is_trailing else definitions)
        ids: dict[str, dict[int, int]] = {}
        for position, state in enumerate(() if self.is_trailing else measures.specs):
            number = self.description.id_of(state.text)
            column = f"_sketch_{number}" if state.is_sketch else "_state"
            ids.setdefault(column, {})[position] = number
        self._state_columns = {name: codec.StateColumn(found) for name, found in ids.items()}

    @property
    def layout(self) -> Layout:
        spec, columns = self.spec, dict[str, ColumnType | None]()
        for name in spec.columns:
            kinds = spec.expected.get(name, 0) | self.description.kinds.get(name, 0)
            columns[name] = "json" if name in spec.lists else column_type(kinds)
        columns |= {STAMP: "integer", **dict.fromkeys(self._state_columns, "bytes")}
        # With the bucket in front, new rows go at the end of the index, and old ones expire fast.
        key = ("bucket", *spec.key[:-1]) if self.has_buckets else spec.key
        return Layout(self.name, columns, key, "bucket" if self.has_buckets else None)

    def keys_of(self, groups: Groups, selection: Buffer) -> dict[str, list[Any]]:
        names = list(self.part.keys)
        keys = dict(zip(names, codec.keys_of(groups, selection, len(names)), strict=True))
        if self.has_buckets:
            return {**keys, "bucket": codec.buckets_of(groups, selection)}
        return keys or {_ONLY_KEY[0]: [_ONLY_KEY[1]] * (selection.size // 4)}

    def load(self, transaction: Transaction, groups: Groups, keys: Columns) -> None:
        """Loads the stored rows with these keys into `groups`, which must not have them yet."""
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

    def write(self, transaction: Transaction, groups: Groups, selection: Buffer) -> Columns:
        before = self.layout
        rows = self.keys_of(groups, selection)
        for name in self.part.keys if selection.size else ():
            self.description.observe(name, KIND_OF_TYPE[type(rows[name][0])])
        known = set(self.description.kinds)
        rows |= self._measures_of(groups, selection)
        if selection.size and self.name == self.part.table_names[0]:
            self._warn_of_nulls(self.description.kinds.keys() - known)
        if self.layout != before:
            transaction.ensure_table(self.layout)
        stamps = [transaction.last_save + 1] * (selection.size // 4)
        states = {name: it.values(groups, selection) for name, it in self._state_columns.items()}
        transaction.put(self.layout, {**rows, STAMP: stamps, **states})
        return rows

    def _measures_of(self, groups: Groups, selection: Buffer) -> dict[str, list[Any]]:
        measures, columns = self.part.measures, {}
        # A measure that was added after its row began is null, because it has seen only some of the
        # events. The rows of a running total never end, so there it shows what it has seen.
        needs = {
            output.name: output.needs if self.part.time or output.is_derived else 0
            for output in measures.outputs
        }
        plain = {it.name: (it.node.index, needs[it.name]) for it in measures.outputs if it.node}
        found = codec.measures_of(
            groups, selection, self._frame, measures.finishes, list(plain.values())
        )
        for name, (values, kinds) in zip(plain, found, strict=True):
            columns[name] = values
            self.description.observe(name, kinds)
            if kinds & Kinds.BAD:
                problem = "is null where it does not fit in 64 bits, or mixes types"
                self._warnings.warn(name, f"{self.name}.{name} {problem}; try sum(float(x))")
        for output in measures.outputs:
            if output.node is None:
                accumulator = measures.accumulators[output.needs.bit_length() - 1]
                lists = codec.listings_of(groups, selection, accumulator, needs[output.name])
                columns[output.name] = self._as_json(output.name, lists)
        return columns

    def _warn_of_nulls(self, new_columns: Collection[str]) -> None:
        """Warns of measures with no value, since a misspelt field silently reads as null."""
        for it in self.part.measures.outputs:
            is_null = it.name in new_columns and not self.description.kinds[it.name]
            if is_null and not it.is_derived and "where=" not in it.definition:
                problem = f"{self.part.name}.{it.name} has no value yet"
                self._warnings.warn(it.name, f"{problem}; check the fields in {it.definition}")

    def _as_json(self, name: str, lists: Sequence[list[Any] | None]) -> list[str | None]:
        if self.spec.lists[name] == "histogram":
            return [str(counts) if counts else None for counts in lists]
        for part in ("value", "label"):
            for kind in {type(entry[part]) for entries in lists for entry in entries or ()}:
                self.description.observe(f"{name}.{part}", KIND_OF_TYPE.get(kind, 0))
        return [json.dumps(it, ensure_ascii=False) if it else None for it in lists]
