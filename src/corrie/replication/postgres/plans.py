"""How one table is replicated: the user's choice, applied to what the catalog says."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import pyarrow as pa

from corrie.errors import DataError
from corrie.replication.postgres.catalog import PUBLISHES_GENERATED, Column, Description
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
        self, table: Table, description: Description, server_version: int, before: Plan | None
    ) -> None:
        self.table, self.description = table, description
        is_same = before and (before.table, before.description.id) == (table, description.id)
        before = before if is_same else None
        columns, key = description.columns, description.key
        self._chosen, self._excluded = set(table.columns or ()), set(table.exclude)
        named = set() if before else self._chosen | self._excluded
        if before is not None:
            self._chosen = _with_new_names(before._chosen, before.description, description)
            self._excluded = _with_new_names(before._excluded, before.description, description)
        self.unknown_names = sorted(named - {it.name for it in columns})
        """A column that was there once is no mistake: it has been dropped or renamed since."""

        self.stored = [it for it in columns if it.name in key or self._is_chosen(it.name)]
        """The type's fields."""
        needed = _unique([*self.stored, *_mentioned(table.where, columns)])
        is_sent = ("", "s") if server_version >= PUBLISHES_GENERATED else ("",)
        self.computed = [it for it in needed if it.generated not in is_sent]
        """The generated columns that the log lacks."""
        texts = [table.where, *(it.expression for it in self.computed)]
        mentioned = _mentioned(" ".join(filter(None, texts)), columns)
        self.inputs = [it for it in mentioned if it.generated in is_sent]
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
        identity = description.id, description.membership, partitions
        self.fingerprint = Fingerprint(
            _digest(identity, key, names, table.where, forms),
            _digest([it.file for it in leaves]),
            _digest([it.version for it in used]),
        )

    def value_type(self, column: Column) -> ValueType:
        kind = column.type.value
        is_unfit = column in self.key and (kind.dimensions or kind.name in _NO_KEY_TYPES)
        return ValueType() if is_unfit else kind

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
            raise DataError(
                f"{self.table.name}.{column.name} has a value that cannot be stored ({error}); "
                "change the value, or leave the column or the row out"
            ) from None

    def _is_chosen(self, name: str) -> bool:
        return (self.table.columns is None or name in self._chosen) and name not in self._excluded


def _with_new_names(names: set[str], before: Description, now: Description) -> set[str]:
    """The names, and what their columns are called now. So a renamed secret stays excluded."""
    numbers = {it.number for it in before.columns if it.name in names}
    return names | {it.name for it in now.columns if it.number in numbers}


def _mentioned(sql: str | None, columns: Iterable[Column]) -> list[Column]:
    """It may find too many, which costs only time."""
    text = (sql or "").replace('""', '"')
    pattern = r"(?<!\w){}(?!\w)"
    return [it for it in columns if re.search(pattern.format(re.escape(it.name)), text, re.I)]


def _unique(columns: Iterable[Column]) -> list[Column]:
    return list(dict.fromkeys(columns))


def _digest(*parts: object) -> str:
    return hashlib.blake2b(repr(parts).encode(), digest_size=6).hexdigest()
