"""Adds columns from a dataset to a DataFrame. Each executor's host maps one version, once.

The lookup is a function of the key's columns alone, so the other columns never leave the JVM.
"""

from __future__ import annotations

import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, functions
from pyspark.sql.pandas.types import from_arrow_type

from corrie.engine.state import State
from corrie.engine.tables.table import Table
from corrie.errors import UsageError
from corrie.spark.arrow_forms import column_types, conformed
from corrie.spark.frames import require_frame
from corrie.spark.keys import On, key_columns, keys_of
from corrie.spark.states import RemoteTable


def lookup(
    frame: DataFrame,
    state: State,
    type: type | str,
    *,
    on: On | None = None,
    columns: str | Sequence[str] | Mapping[str, str] | None = None,
) -> DataFrame:
    """`frame` with fields of the record that each row's key names, or nulls: a left join.

    `on` holds the key, by default in columns named as the key's fields are. `columns` are the
    fields to add, by default all others; a mapping gives each a new name.
    """
    require_frame(frame)
    if not isinstance(state, State):
        raise UsageError(f"lookup reads one version, so it takes consumer.state, not {state!r:.60}")
    table = state[type]
    remote = RemoteTable.of(table, type)
    keys, names = key_columns(frame, table, on), _names(table, columns)
    _require_free(list(names.values()), frame.columns, table.schema.name)
    kind = pa.struct(zip(names, column_types(table, list(names)), strict=True))
    finder = _Finder(remote, kind)

    def corrie_lookup(*columns: pa.Array) -> pa.Array:
        return finder.records(columns)

    find = functions.arrow_udf(corrie_lookup, from_arrow_type(kind))
    record = f"record_{uuid.uuid4().hex}"
    added = [functions.col(record)[field].alias(name) for field, name in names.items()]
    return frame.select("*", find(*keys).alias(record)).select("*", *added).drop(record)


@dataclass(frozen=True)
class _Finder:
    table: RemoteTable
    kind: pa.StructType

    def records(self, columns: Sequence[pa.Array]) -> pa.StructArray:
        table, fields = self.table.load(), list(self.kind)
        found = table.take(keys_of(table, columns), [field.name for field in fields])
        arrays = [conformed(found[it.name].chunk(0), it.type) for it in fields]
        # As in a join, null equals nothing, though a record's key may be null.
        lacks_key = reduce(pc.or_, (column.is_null() for column in columns))
        return pa.StructArray.from_arrays(arrays, fields=fields, mask=lacks_key)


def _names(table: Table[Any], columns: Any) -> dict[str, str]:
    """For each field, its name in the DataFrame."""
    if columns is None:
        key = {part.name for part in table.key_parts}
        columns = [name for name in table.take([]).column_names if name not in key]
    fields = table.take([], columns).column_names
    if not fields:
        raise UsageError(f"there is no field of {table.schema.name} to add; name one in columns=")
    names = dict(columns) if isinstance(columns, Mapping) else {field: field for field in fields}
    if not all(isinstance(name, str) and name for name in names.values()):
        raise UsageError(f"columns= maps each field to its new name, not {columns!r:.60}")
    return names


def _require_free(names: Sequence[str], present: Sequence[str], owner: str) -> None:
    taken = {name.lower() for name in present}  # By default, Spark ignores case.
    for name in names:
        if name.lower() in taken:
            raise UsageError(
                f"the DataFrame would have two columns named {name}; leave that field of {owner} "
                f"out of columns=, or rename it, as in columns={{'name': '{owner.lower()}_name'}}"
            )
        taken.add(name.lower())
