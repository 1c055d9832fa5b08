"""The columns of one file: what they hold, and their values in the types that were chosen.

A stored field gives its column's type, and a value that does not fit is an error with its line. A
new column's type is inferred from all of its values. JSON, Parquet and Arrow keep their own.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping

import pyarrow as pa
from pyarrow import types

from corrie.engine.base.working_ahead import read_ahead
from corrie.errors import DataError
from corrie.schema.shapes import Logical, LogicalKind
from corrie.schema.text_paths import stored_at
from corrie.sources.files.column_request import ColumnRequest
from corrie.sources.files.options import FileOptions
from corrie.sources.files.readers.json_rows import JsonRows
from corrie.sources.files.readers.rows import Rows
from corrie.sources.files.values import arrow_text, json_values, profiles
from corrie.sources.files.values.arrow_merging import converted, unified
from corrie.sources.files.values.conventions import conventions_of
from corrie.sources.files.values.json_builders import built
from corrie.sources.files.values.json_planning import Plan
from corrie.sources.files.values.parsing import Kind
from corrie.sources.files.values.profiles import FLOAT, NULL, ColumnProfile, Target, normalized

_LOGICAL_TARGETS = {
    LogicalKind.DECIMAL: profiles.DECIMAL,
    LogicalKind.WIDE_INTEGER: profiles.WIDE_INTEGER,
    LogicalKind.DATE: profiles.DATE,
    LogicalKind.DATETIME: profiles.TIME,
    LogicalKind.JAVA_INSTANT: profiles.TIME,
    LogicalKind.JAVA_DATE: profiles.TIME,
}


class Columns:
    def __init__(
        self, rows: Rows, request: ColumnRequest, on_share: Callable[[float], None], keep_bytes: int
    ) -> None:
        """Reads the file once, unless it declares its types.

        Rows of text up to `keep_bytes` are kept, so that they need not be split a second time.
        """
        self.rows, self._request, self._stored = rows, request, request.stored
        self.types: dict[str, pa.DataType] = {}
        self.column_profiles: dict[str, ColumnProfile] = {}
        """For the columns whose text stands for numbers, times or booleans."""
        self.conventions: dict[str, str] = {}
        self.count = 0
        self._cells = Plan(request)
        self.paths: set[str] = set()
        """The dotted paths of the plain values, where the file declares its types."""
        self._text_paths: set[str] = set()
        self._has_json = False
        self._kept: list[tuple[pa.RecordBatch, float]] = []
        if rows.schema is not None:
            empty = pa.record_batch([pa.nulls(0, it.type) for it in rows.schema], rows.schema.names)
            self._choose_text_paths(empty)
            self.types = {name: it.type for name, it in self._taken(empty)}
            return
        if rows.planned is not None:
            self.types = {it.name: it.type for it in rows.planned}
            if not any(it.type == pa.string() and self._target(it.name) for it in rows.planned):
                return
        filled = set()
        kept: list[tuple[pa.RecordBatch, float]] = []
        for batch, share in self._read():
            keep_bytes -= batch.get_total_buffer_size()
            kept = [*kept, (batch, share)] if rows.is_text and keep_bytes >= 0 else []
            for name, values in self._taken(batch):
                self.types[name] = unified(self.types.get(name, pa.null()), values.type, name)
                if values.null_count < len(values):
                    filled.add(name)
                if values.type == pa.string() and (target := self._target(name)):
                    self.column_profiles.setdefault(name, ColumnProfile(target)).add(
                        values, self.count
                    )
            self.count += batch.num_rows
            on_share(share)
        self._kept = kept
        for name in set(rows.optional) - filled - self._stored.keys():
            self.types.pop(name, None)
            self.column_profiles.pop(name, None)

    def choose_conventions(self, options: FileOptions) -> None:
        rows = self.rows
        self.conventions = conventions_of(self.column_profiles, options, rows.separator, rows.where)

    def check_stored(self) -> None:
        """Refuses the first value that does not fit its stored field."""
        # JSON has a null of its own, so a word such as "N/A" is a value.
        keeps_words = self._request.may_change and isinstance(self.rows, JsonRows)
        mismatches = [
            (example, name, found.target)
            for name, found in self.column_profiles.items()
            for form, example in found.forms.items()
            if name in self._stored
            and (form != NULL or keeps_words)
            and form.kind(self.conventions[name]) not in found.target.kinds
        ]
        if mismatches:
            example, name, target = min(mismatches, key=lambda mismatch: mismatch[0])
            is_float = target is profiles.INTEGER and self.kinds(name) <= {*FLOAT.kinds, Kind.NULL}
            raise DataError(
                f"{name} is {example.text!r:.80} in {self.rows.where(example.row)}, but the stored "
                f"field takes {target.description}, spelt one way throughout; fix the value, "
                + "name it with --null, " * (not isinstance(self.rows, JsonRows))
                + "or change the field with --alter"
                + f" --text {name}" * (not is_float)
            )

    @property
    def notes(self) -> Iterable[str]:
        """On the cells that hold JSON, once they are read."""
        return self._cells.notes

    def kinds(self, name: str) -> set[Kind | None]:
        return {form.kind(self.conventions[name]) for form in self.column_profiles[name].forms}

    def batches(self, schema: pa.Schema) -> Iterator[tuple[pa.RecordBatch, float]]:
        kept, self._kept = self._kept, []
        if kept:
            return read_ahead(self._all_typed(kept, schema))
        return self._all_typed(self._read(), schema)

    def _all_typed(
        self, batches: Iterable[tuple[pa.RecordBatch, float]], schema: pa.Schema
    ) -> Iterator[tuple[pa.RecordBatch, float]]:
        first_row = 0
        for batch, share in batches:
            given: Mapping[str, pa.Array] = dict(self._taken(batch))
            arrays = [
                self._typed(field.name, given[field.name], field.type, first_row)
                if field.name in given
                else pa.nulls(batch.num_rows, field.type)
                for field in schema
            ]
            yield pa.record_batch(arrays, schema=schema), share
            first_row += batch.num_rows

    def _read(self) -> Iterator[tuple[pa.RecordBatch, float]]:
        batches = self.rows.batches(self._request.shape)
        # JSON is parsed mostly in Python, which a thread would not speed up.
        return batches if isinstance(self.rows, JsonRows) else read_ahead(batches)

    def _named(self, batch: pa.RecordBatch) -> Iterator[tuple[str, pa.Array]]:
        names = self._request.renamed(batch.schema.names)
        if len(set(names)) < len(names):
            raise DataError(f"two columns are named {max(names, key=names.count)!r}; rename one")
        for name, values in zip(names, batch.columns, strict=True):
            if self._request.takes(name):
                yield name, values

    def _taken(self, batch: pa.RecordBatch) -> Iterator[tuple[str, pa.Array]]:
        for name, values in self._named(batch):
            if self.rows.schema is not None:
                values = arrow_text.as_text(values, name, self._text_paths)
                for path, leaf in arrow_text.leaves(values, name) if self._has_json else ():
                    if isinstance(leaf.type, pa.JsonType):
                        json_values.check_digits(leaf.storage, path)
            yield name, values

    def _choose_text_paths(self, empty: pa.RecordBatch) -> None:
        request = self._request
        for name, values in self._named(empty):
            for path, leaf in arrow_text.leaves(values, name):
                self.paths.add(path)
                self._has_json |= isinstance(leaf.type, pa.JsonType)
                stored = stored_at(request.shape, path)
                is_asked = request.asks_for_text(path)
                may_be_text = stored is None or json_values.is_text(stored)
                if may_be_text and (is_asked or (stored and arrow_text.needs_text(leaf.type))):
                    self._text_paths.add(path)

    def _target(self, name: str) -> Target | None:
        if (shape := self._stored.get(name)) is None:
            return (
                profiles.ANYTHING if self.rows.is_text and name not in self._request.text else None
            )
        if isinstance(shape, Logical):
            return _LOGICAL_TARGETS.get(shape.kind)
        return json_values.TARGETS.get(json_values.arrow_type(shape))

    def _typed(self, name: str, values: pa.Array, kind: pa.DataType, first_row: int) -> pa.Array:
        if types.is_string(values.type) and (found := self.column_profiles.get(name)):
            convention = self.conventions[name]
            if found.is_plain and convention != ",":
                return values.cast(kind)
            coded = values.dictionary_encode()
            return (
                normalized(coded.dictionary, found.target, convention)
                .cast(kind)
                .take(coded.indices)
            )
        if not self.rows.is_text or values.type == kind or name not in self._stored:
            return converted(values, kind, name)
        shape, cells = self._stored[name], []
        for row, text in enumerate(values.to_pylist(), first_row):
            try:
                cells.append(json_values.from_cell(text, shape, name))
            except DataError as error:
                raise DataError(f"{self.rows.where(row)}: {error}") from None
        return built(
            self._cells.stored(shape, name), cells, lambda n: self.rows.where(first_row + n)
        )
