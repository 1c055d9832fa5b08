"""Several files as one Arrow stream. They must have the same columns, in any order.

Each file follows its own conventions, and a new column's type holds the values of all of them.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

import pyarrow as pa

from corrie.errors import DataError, SourceError, UsageError
from corrie.producer.inference import with_origin
from corrie.schema.shapes import Struct
from corrie.schema.text_paths import without_non_text
from corrie.sources.files.column_request import ColumnRequest
from corrie.sources.files.columns import Columns
from corrie.sources.files.opening import DataFile
from corrie.sources.files.options import FileOptions
from corrie.sources.files.readers.json_rows import JsonRows
from corrie.sources.files.readers.plain_json import NeedsPlan, PlainParser
from corrie.sources.files.unpacking import error_context
from corrie.sources.files.values import inference, json_values, profiles
from corrie.sources.files.values.arrow_merging import unified
from corrie.sources.files.values.json_planning import Plan
from corrie.sources.files.values.json_survey import Survey
from corrie.sources.files.values.parsing import Ambiguity, Kind

_KEPT_BYTES = 128 << 20


@dataclass
class FileTable:
    files: Sequence[DataFile]
    options: FileOptions
    text: Collection[str] = ()
    """New columns that stay text."""
    ignored: Collection[str] = ()
    only: Collection[str] | None = None
    on_progress: Callable[[str, float], None] = lambda step, share: None
    is_declared: bool = False
    """Whether the type comes from `--schema`, so that its text fields take any JSON value."""
    notes: list[str] = field(default_factory=list)
    """What was assumed in reading, for the user to check."""

    @property
    def name(self) -> str:
        more = len(self.files) - 1
        return self.files[0].name + f" and {more} more" * (more > 0)

    def read(
        self, shape: Struct | None = None, *, key: Collection[str] = (), alter: bool = False
    ) -> pa.RecordBatchReader:
        """`shape` is the stored type, if any, and `key` that of a new one.

        With `alter`, a stored field may widen, or become text if `text` names it.
        """
        if alter and shape:
            shape = without_non_text(shape, self.text)
        request = ColumnRequest(
            shape, key, self.text, self.ignored, self.only, alter, self.is_declared
        )
        self._zoned: set[str] = set()
        self._plan: Plan | None = None
        self._parts = self._checked(request)
        self.notes += [f"{name}: {note}" for name, rows in self.files for note in rows.notes]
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
        for name in request.stored if alter else ():
            self._widen_to_float(name)
        for file_name, part in self._parts:
            with error_context(file_name):
                part.check_stored()
        with error_context(self.name):
            columns = pa.schema([self._field(name, request) for name in names])
        is_typed = any(it.rows.schema is not None for it in self.files)
        self._schema = with_origin(columns, is_typed=is_typed, text=self.text)
        return pa.RecordBatchReader.from_batches(self._schema, (it for _, it in self.batches()))

    def outline(self) -> pa.Table:
        """No rows, but the types that are meant: the rows have times with offsets as text."""
        instant = pa.timestamp("us", "UTC")
        fields = (it.with_type(instant) if it.name in self._zoned else it for it in self._schema)
        return pa.Table.from_batches([], pa.schema(fields, self._schema.metadata))

    def batches(self) -> Iterator[tuple[DataFile, pa.RecordBatch]]:
        """What `read` gives, again, with each batch's file."""
        for position, (name, part) in enumerate(self._parts):
            with error_context(name):
                for batch, share in part.batches(self._schema):
                    yield self.files[position], batch
                    self._report("reading", position, share)
            self.notes += [f"{name}: {note}" for note in part.notes]
        self.notes += [f"{self.name}: {note}" for note in (self._plan.notes if self._plan else ())]
        self.on_progress("writing", 1.0)

    def _checked(self, request: ColumnRequest) -> list[tuple[str, Columns]]:
        """All JSON files are read in one way: by Arrow's parser if it can, or else by a plan."""
        json_files = [it.rows for it in self.files if isinstance(it.rows, JsonRows)]
        parser = PlainParser()
        for name, rows in self.files:
            if isinstance(rows, JsonRows):
                with error_context(name):
                    rows.locate_records(request.key or (request.shape.key if request.shape else ()))
                rows.read_by(parser)
        if not (json_files and request.text):
            with suppress(NeedsPlan):
                return list(self._columns(request))
        self._plan = self._planned(request)
        for rows in json_files:
            rows.read_by(self._plan)
        return list(self._columns(request))

    def _columns(self, request: ColumnRequest) -> Iterator[tuple[str, Columns]]:
        for position, (name, rows) in enumerate(self.files):
            with error_context(name):
                on_share = partial(self._report, "checking", position)
                columns = Columns(rows, request, on_share, _KEPT_BYTES // len(self.files))
            yield name, columns

    def _planned(self, request: ColumnRequest) -> Plan:
        # `collect` names the columns that it wants, and reaches into objects by key.
        survey = Survey(request.shape, 0, request.may_change, keeps_keys=request.only is not None)
        for position, (name, rows) in enumerate(self.files):
            with error_context(name):
                for share in rows.add_to(survey, request) if isinstance(rows, JsonRows) else ():
                    self._report("checking", position, share)
        with error_context(self.name):
            if survey.object_count and not survey.fields:
                has_choice = self.only or self.ignored
                raise DataError(f"it {_lacking(self.only) if has_choice else 'has no fields'}")
            return Plan(request, survey)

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
            raise DataError(f"{self.name} {_lacking(self.only)}")
        if request.shape is None:
            raise SourceError(f"cannot read {self.name}: it has no records")
        return list(request.stored)

    def _field(self, name: str, request: ColumnRequest) -> pa.Field:
        profiled = self._profiled(name)
        target = profiled[0].column_profiles[name].target if profiled else None
        kind = inference.type_of({kind for part in profiled for kind in part.kinds(name)})
        if (shape := request.stored.get(name)) is None:
            if kind == pa.string():
                self._keep_as_text(name)
        elif target is profiles.FLOAT:
            kind = pa.float64()
        elif target not in (profiles.DATE, profiles.TIME):
            kind = json_values.arrow_type(shape)
        elif kind == pa.date32() and target is profiles.TIME:
            kind = pa.timestamp("us")
        self._note_losses(name)
        common = pa.null()
        for _, part in self._parts:
            is_read = name in part.column_profiles or (part.rows.is_text and name in part.types)
            common = unified(common, kind if is_read else part.types.get(name, pa.null()), name)
        if self.only is None and any(isinstance(it.rows, JsonRows) for it in self.files):
            common = json_values.completed(common, shape, request.may_change)
        if profiled and kind == inference.ZONED:
            self._zoned.add(name)
        return pa.field(name, common)

    def _profiled(self, name: str) -> list[Columns]:
        return [part for _, part in self._parts if name in part.column_profiles]

    def _widen_to_float(self, name: str) -> None:
        """If this is a stored field of integers, and some of its values have fractions."""
        parts = self._profiled(name)
        found = [part.column_profiles[name] for part in parts]
        has_fractions = any(Kind.FLOAT in part.kinds(name) for part in parts)
        if has_fractions and found[0].target is profiles.INTEGER:
            self.notes.append(f"{self.name}: {name} has fractions, so it becomes a float")
            for profile in found:
                profile.target = profiles.FLOAT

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
                if form == profiles.NULL and isinstance(part.rows, JsonRows):
                    self.notes.append(
                        f"{file}: {example.text!r} in {name} is read as null"
                        + f"; --alter --text {name} would keep it" * (not self.is_declared)
                    )
                elif form == profiles.NULL and example.text:
                    self.notes.append(f"{file}: {example.text!r} in {name} is read as null")
                elif form.is_cut:
                    self.notes.append(
                        f"{self.name}: {name} has nanoseconds, which are cut to microseconds"
                    )
                elif form.sign and not form.sign.isalpha():
                    self.notes.append(f"{file}: {name} is read without its {form.sign}")


def _lacking(wanted: Collection[str] | None) -> str:
    return f"lacks the columns {', '.join(wanted or ['that are not ignored'])}"
