"""Several files as one Arrow stream. They must have the same columns, in any order.

Each file follows its own conventions, and a new column's type holds the values of all of them.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import pyarrow as pa

from corrie.errors import DataError, SourceError, UsageError
from corrie.schema.shapes import Struct
from corrie.sources.files.column_request import ColumnRequest
from corrie.sources.files.columns import Columns
from corrie.sources.files.opening import DataFile
from corrie.sources.files.options import FileOptions
from corrie.sources.files.readers.json_rows import JsonRows
from corrie.sources.files.unpacking import error_context
from corrie.sources.files.values import inference, json_values, profiles
from corrie.sources.files.values.arrow_merging import unified
from corrie.sources.files.values.json_planning import MAP_KEYS, Plan, Survey
from corrie.sources.files.values.parsing import Ambiguity


@dataclass
class FileTable:
    files: Sequence[DataFile]
    options: FileOptions
    text: Collection[str] = ()
    """New columns that stay text."""
    ignored: Collection[str] = ()
    only: Collection[str] | None = None
    on_progress: Callable[[str, float], None] = lambda step, share: None
    notes: list[str] = field(default_factory=list)
    """What was assumed in reading, for the user to check."""

    @property
    def name(self) -> str:
        more = len(self.files) - 1
        return self.files[0].name + f" and {more} more" * (more > 0)

    def read(
        self, shape: Struct | None = None, *, key: Collection[str] = ()
    ) -> pa.RecordBatchReader:
        """`shape` is the stored type, if any, and `key` that of a new one."""
        request = ColumnRequest(shape, key, self.text, self.ignored, self.only)
        self._zoned: set[str] = set()
        self._parts: list[tuple[str, Columns]] = []
        json_files = [(name, it) for name, it in self.files if isinstance(it, JsonRows)]
        with error_context(self.name):
            self._plan = _prepare_json(json_files, request) if json_files else None
        for path in self._plan.new_maps if self._plan else ():
            self.notes.append(f"{self.name}: {path} is read as a map")
        for position, (name, rows) in enumerate(self.files):
            self.notes += [f"{name}: {note}" for note in rows.notes]
            with error_context(name):
                on_share = partial(self._report, "checking", position)
                self._parts.append((name, Columns(rows, request, on_share)))
        names = self._names(request)
        for name in names:
            column_profiles = [
                part.column_profiles[name]
                for _, part in self._parts
                if name in part.column_profiles
            ]
            if name not in request.stored and inference.is_text(
                column_profiles, name in key, self.options
            ):
                self._keep_as_text(name)
        for file_name, part in self._parts:
            with error_context(file_name):
                part.choose_conventions(self.options)
        with error_context(self.name):
            self._schema = pa.schema([self._field(name, request) for name in names])
        return pa.RecordBatchReader.from_batches(self._schema, (it for _, it in self.batches()))

    def outline(self) -> pa.Table:
        """No rows, but the types that are meant.

        The rows have times with several offsets as text, and JSON's maps as lists of pairs.
        """
        instant = pa.timestamp("us", "UTC")
        fields = (it.with_type(instant) if it.name in self._zoned else it for it in self._schema)
        if plan := self._plan:
            fields = (it.with_type(plan.column(it.name).with_maps(it.type)) for it in fields)
        return pa.Table.from_batches([], pa.schema(fields))

    def batches(self) -> Iterator[tuple[DataFile, pa.RecordBatch]]:
        """What `read` gives, again, with each batch's file."""
        for position, (name, part) in enumerate(self._parts):
            with error_context(name):
                for batch, share in part.batches(self._schema):
                    yield self.files[position], batch
                    self._report("reading", position, share)
        self.on_progress("writing", 1.0)

    def _report(self, step: str, position: int, share: float) -> None:
        self.on_progress(step, (position + share) / len(self.files))

    def _names(self, request: ColumnRequest) -> list[str]:
        owners = {name: file for file, part in self._parts for name in part.types}
        optional = {name for _, part in self._parts for name in part.rows.optional}
        for file, part in self._parts:
            # Only a header or a schema promises columns. JSON and logs name what has a value.
            if part.rows.separator or part.rows.schema:
                for name in sorted(owners.keys() - part.types.keys() - optional):
                    raise DataError(f"{file} lacks the column {name!r}, which {owners[name]} has")
        paths = {path for _, part in self._parts for path in part.paths}
        paths |= self._plan.paths if self._plan else set()
        if unknown := [name for name in self.text if name not in owners and name not in paths]:
            raise UsageError(f"{self.name} has no column {unknown[0]!r} to keep as text")
        if owners:
            return list(owners)
        if any(part.count for _, part in self._parts):
            wanted_names = ", ".join(self.only or ["that are not ignored"])
            raise DataError(f"{self.name} lacks the columns {wanted_names}")
        if request.shape is None:
            raise SourceError(f"cannot read {self.name}: it has no records")
        return list(request.stored)

    def _field(self, name: str, request: ColumnRequest) -> pa.Field:
        profiled = [part for _, part in self._parts if name in part.column_profiles]
        kind = inference.type_of({kind for part in profiled for kind in part.kinds(name)})
        if (shape := request.stored.get(name)) is None:
            if kind == pa.string():
                self._keep_as_text(name)
        elif not profiled or profiled[0].column_profiles[name].target not in (
            profiles.DATE,
            profiles.TIME,
        ):
            kind = json_values.arrow_type(shape)
        elif kind == pa.date32() and profiled[0].column_profiles[name].target is profiles.TIME:
            kind = pa.timestamp("us")
        self._note_losses(name)
        common = pa.null()
        for _, part in self._parts:
            is_read = name in part.column_profiles or (part.rows.is_text and name in part.types)
            common = unified(common, kind if is_read else part.types.get(name, pa.null()), name)
        if profiled and kind == inference.ZONED:
            self._zoned.add(name)
        return pa.field(name, common)

    def _keep_as_text(self, name: str) -> None:
        for file, part in self._parts:
            found = part.column_profiles.pop(name, None)
            if found and found.count > found.plain_count > found.count / 2:
                odd = [it for form, it in found.forms.items() if not form.kinds]
                odd += [
                    it for form, it in found.forms.items() if form.ambiguity is Ambiguity.NEEDS_TYPE
                ]
                if odd and not odd[0].text.isdigit():  # Leading zeros are common, and need no note.
                    where = part.rows.where(odd[0].row)
                    self.notes.append(f"{file}: {name} is text, as {where} has {odd[0].text!r:.60}")

    def _note_losses(self, name: str) -> None:
        for file, part in self._parts:
            for form, example in (
                part.column_profiles[name].forms.items() if name in part.column_profiles else ()
            ):
                if form == profiles.NULL and example.text:
                    self.notes.append(f"{file}: {example.text!r} in {name} is read as null")
                elif form.is_cut:
                    self.notes.append(
                        f"{self.name}: {name} has nanoseconds, which are cut to microseconds"
                    )
                elif form.sign and not form.sign.isalpha():
                    self.notes.append(f"{file}: {name} is read without its {form.sign}")


def _prepare_json(files: Sequence[tuple[str, JsonRows]], request: ColumnRequest) -> Plan:
    """Finds the records of each named file, and gives all the files one plan."""
    keys: set[bytes] = set()
    needs_survey = bool(request.text)
    for name, rows in files:
        with error_context(name):
            rows.locate_records(request.key or (request.shape.key if request.shape else ()))
            for found in rows.distinct_keys():
                keys |= found
                if needs_survey := needs_survey or len(keys) > MAP_KEYS:
                    break
    survey = Survey()
    for name, rows in files if needs_survey else ():
        with error_context(name):
            rows.add_to(survey)
    plan = Plan(request, survey)
    for _, rows in files:
        rows.plan = plan
    return plan
