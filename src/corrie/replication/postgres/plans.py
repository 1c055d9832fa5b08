"""How one table is replicated: the user's choice, applied to what the catalog says."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import pyarrow as pa

from corrie.replication.planning import digest, mentions, unstorable
from corrie.replication.postgres.catalog import PUBLISHES_GENERATED, Column, Description
from corrie.replication.postgres.connections import literal, quoted
from corrie.replication.postgres.named_columns import NamedColumns
from corrie.replication.tables import Table
from corrie.sources.sql.postgres_values import PARSE_ERRORS, TEXT, ValueType

_NO_KEY_TYPES = ("json", "jsonb", "timetz")
"""In a key, these are held as text. So are arrays."""


class Fingerprint(NamedTuple):
    """Digests of a plan, which are kept with the checkpoint to notice DDL across restarts."""

    form: str
    files: str
    column_versions: str

    def needs_copy(self, copied: Fingerprint | None) -> bool:
        """`ALTER TYPE ... USING` can change every value and leave the form as it was.

        That makes new files and alters a column. Either alone, as from VACUUM FULL or SET DEFAULT,
        changes no value.
        """
        if copied is None or self.form != copied.form:
            return True
        return self.files != copied.files and self.column_versions != copied.column_versions


class Plan:
    def __init__(
        self,
        table: Table,
        description: Description,
        server_version: int,
        earlier: Iterable[NamedColumns],
    ) -> None:
        self.table, self.description = table, description
        columns, key = description.columns, description.key
        named = {*(table.columns or ()), *table.exclude}
        self.named = NamedColumns.of(named, description, earlier)
        self.unknown_names = sorted(named - self.named.numbers.keys())

        chosen = {it.number for it in columns}
        if table.columns is not None:
            chosen = self.named.numbers_of(table.columns)
        chosen -= self.named.numbers_of(table.exclude)
        self.stored = [it for it in columns if it.name in key or it.number in chosen]
        """The type's fields."""
        tested = _tested(table.where or "", description)
        needed = _unique([*self.stored, *tested])
        is_sent = ("", "s") if server_version >= PUBLISHES_GENERATED else ("",)
        self.computed = [it for it in needed if it.generated not in is_sent]
        """The generated columns that the log lacks."""
        expressions = " ".join(str(it.expression) for it in self.computed)
        mentioned = {*tested, *_mentioned(expressions, columns)}
        self.inputs = [it for it in columns if it in mentioned and it.generated in is_sent]
        """What the condition and `computed` depend on."""
        self.streamed = [it for it in _unique([*needed, *self.inputs]) if it.generated in is_sent]
        """What is kept of each changed row, in this order."""
        self.condition = f"({table.where or 'true'}\n)"  # It may end in a comment.
        self.leaf_ids = frozenset(it.id for it in description.leaves)
        self.key = [it for name in key for it in columns if it.name == name]
        self.schema = pa.schema(self.value_type(it).field(it.name) for it in self.stored)

        used = _unique([*self.stored, *self.computed, *self.streamed])
        forms = [
            (it.number, it.name, it.type_id, it.type_modifier, it.expression, *it.type[:2])
            for it in used
        ]
        leaves, names = description.leaves, self.schema.names
        # A partition's new file may mean that it was unlogged for a while.
        partitions = [(it.id, it.attachment, it.file) for it in description.relations[1:]]
        root = description.relations[0]
        identity = root.id, root.key_constraint_id, description.membership, partitions
        self.fingerprint = Fingerprint(
            digest(identity, key, names, table.where, forms),
            digest([it.file for it in leaves]),
            digest([it.version for it in used]),
        )

    def value_type(self, column: Column) -> ValueType:
        kind = column.type.value
        is_unfit = column in self.key and (kind.dimensions or kind.name in _NO_KEY_TYPES)
        return ValueType() if is_unfit else kind

    def select(self, keys: Collection[Any] | None, *more_columns: str) -> str:
        """A query for the stored columns of all the rows, or of those with these keys."""
        columns = ", ".join([*map(quoted, self.schema.names), *more_columns])
        query = f"SELECT {columns} FROM {self.description.own_rows} WHERE {self.condition}"
        if keys is None:
            return query
        names = ", ".join(quoted(it.name) for it in self.key)
        typed = ", ".join(f"{quoted(it.name)}::{it.sql_type}" for it in self.key)
        rows = (", ".join(map(literal, [it] if isinstance(it, str) else it)) for it in keys)
        wanted = f"(VALUES ({'), ('.join(rows)})) AS wanted({names})"
        return f"{query} AND ({names}) IN (SELECT {typed} FROM {wanted})"

    def batch(self, texts: Sequence[pa.Array]) -> pa.RecordBatch:
        """From the text of each stored column."""
        arrays = [self._parse(*pair) for pair in zip(self.stored, texts, strict=True)]
        return pa.RecordBatch.from_arrays(arrays, schema=self.schema)

    def keys(self, texts: Sequence[Any]) -> list[Any]:
        """The dataset's keys for the log's. Those of several columns are tuples in both."""
        columns = [texts] if len(self.key) == 1 else list(zip(*texts, strict=True))
        parts = [
            list(map(Decimal, values))
            if self.value_type(column).name == "numeric"
            else self._parse(column, pa.array(values, TEXT)).to_pylist()
            for column, values in zip(self.key, columns, strict=True)
        ]
        return parts[0] if len(parts) == 1 else list(zip(*parts, strict=True))

    def _parse(self, column: Column, texts: pa.Array) -> pa.Array:
        try:
            return self.value_type(column).parse(texts)
        except PARSE_ERRORS as error:
            raise unstorable(self.table, column.name, error) from None


def _tested(condition: str, table: Description) -> list[Column]:
    """The table's own name stands for the whole row, unless a column follows it."""
    is_whole = re.search(rf'(?<!\w){re.escape(table.name)}(?!\w|"?\.[\w"])', condition, re.I)
    return list(table.columns) if is_whole else _mentioned(condition, table.columns)


def _mentioned(sql: str, columns: Iterable[Column]) -> list[Column]:
    return [it for it in columns if mentions(sql, it.name)]


def _unique(columns: Iterable[Column]) -> list[Column]:
    return list(dict.fromkeys(columns))
