"""How one table is replicated: the user's choice, applied to what the catalog says."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from corrie.replication.mysql.catalog import Cascade, Column, Description, Name
from corrie.replication.mysql.columns import column_at
from corrie.replication.mysql.named_columns import NamedColumns, standing_for
from corrie.replication.mysql.values import NotBoolean, selected, value_type
from corrie.replication.mysql.wire import Row
from corrie.replication.planning import digest, mentions, unstorable
from corrie.replication.source import Outdated
from corrie.replication.tables import Table
from corrie.sources.sql.postgres_values import PARSE_ERRORS

COPY_MARK = "/* corrie copy */"


class Plan:
    def __init__(
        self,
        table: Table,
        description: Description,
        ancestors: Mapping[Name, Description | None],
        named: NamedColumns,
        numbers: set[str],
    ) -> None:
        """`numbers` are the `tinyint(1)` columns that are no booleans. It adds those it finds."""
        self.table, self.description, self._numbers = table, description, numbers
        self.numbers = sorted(numbers)
        self.ancestors = ancestors
        """The table itself, and those whose changes cascade to it. One that is gone is `None`."""
        self.key = [description.column(it) for it in description.key]
        chosen = {it.name.lower() for it in description.columns if not it.is_invisible}
        if table.columns is not None:
            chosen = standing_for(table.columns, named)
        chosen -= standing_for(table.exclude, named)
        self.stored = [
            it for it in description.columns if it in self.key or it.name.lower() in chosen
        ]
        """The type's fields."""
        self.inputs = [it for it in description.columns if mentions(table.where or "", it.name)]
        """What the condition depends on."""
        self.condition = f"({table.where or 'true'}\n)"  # It may end in a comment.
        self.types = {it: value_type(it, is_number=it.name in numbers) for it in self.stored}
        self.schema = pa.schema(
            pa.field(it.name, kind.arrow, metadata=kind.metadata) for it, kind in self.types.items()
        )
        forms = [(name, it and it.form) for name, it in sorted(ancestors.items())]
        self.fingerprint = digest(forms, self.schema.names, table.where, self.numbers)
        """It is kept with the checkpoint. While it stays the same, so does the plan."""

    @property
    def cascades(self) -> list[Cascade]:
        """All that lead to this table. With `foreign_key_checks` off, a parent may be gone."""
        found = [cascade for it in self.ancestors.values() if it for cascade in it.cascades]
        return [it for it in found if _has(self.ancestors[it.parent], it.parent_columns)]

    def select(self) -> str:
        columns = ", ".join(map(selected, self.stored))
        return f"SELECT {COPY_MARK} {columns} FROM {self.description.id} WHERE {self.condition}"

    def batch(self, rows: list[Row], places: Sequence[int]) -> pa.RecordBatch:
        """`places` says where each stored column is in a row."""
        arrays = []
        for column, place in zip(self.stored, places, strict=True):
            texts = column_at(rows, place)
            with self._naming(column):
                arrays.append(self.types[column].parse(texts))
                if column in self.key and arrays[-1].null_count:
                    raise ValueError("a key has a date that the calendar lacks")
        return pa.RecordBatch.from_arrays(arrays, schema=self.schema)

    def values(self, columns: Sequence[Column], texts: Sequence[Any]) -> list[Any]:
        """The dataset's values for the log's. Those of several columns are tuples in both."""
        parts, rows = [], [(it,) for it in texts] if len(columns) == 1 else list(texts)
        for place, column in enumerate(columns):
            with self._naming(column):
                parts.append(self.types[column].values(column_at(rows, place)))
        return parts[0] if len(parts) == 1 else list(zip(*parts, strict=True))

    @contextmanager
    def _naming(self, column: Column) -> Iterator[None]:
        try:
            yield
        except NotBoolean:
            self._numbers.add(column.name)
            raise Outdated(f"{self.table.name}.{column.name} is a number, and no boolean") from None
        except PARSE_ERRORS as error:
            raise unstorable(self.table, column.name, error) from None


def _has(table: Description | None, columns: Sequence[str]) -> bool:
    present = {it.name.lower() for it in table.columns} if table else set()
    return present.issuperset(map(str.lower, columns))
