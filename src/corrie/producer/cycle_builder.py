"""One cycle's input, as it is added to a draft.

The draft is opened by the first record, since that may still bring a new type. It changes the
committed `WriteState` in place, so a cycle that fails must call `abort`, which undoes that.

A change of schemas that calls for a rebuild (see `schema.retyping`) is made in three steps. The
stored records are converted to an interim state, the input is applied to that, and the result is
copied over the prior state as a whole.

An update may also replace or drop whole root types. Other schemas need another draft, into which
the input so far is copied. So once that is much, replacements wait for the end, and share one copy.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from enum import Enum, auto
from itertools import chain
from typing import Any, NamedTuple

from corrie.engine.indexes.keys import KeyCodec
from corrie.engine.queries.query import Query
from corrie.engine.state import State
from corrie.engine.storage.dataset import Dataset
from corrie.engine.tables.table import Table
from corrie.engine.views.detached import Detached
from corrie.engine.write.change import Change
from corrie.engine.write.draft import Draft
from corrie.engine.write.encoding import InputForm
from corrie.errors import DataError, SchemaError, UsageError
from corrie.producer import field_changes
from corrie.producer.committed import CommittedVersion, new_write_state
from corrie.producer.inputs import Input, RecordGroup, with_class
from corrie.producer.interim import interim_state
from corrie.producer.model import Model
from corrie.producer.patches import Patches, PatchReader
from corrie.producer.reporting import Stopwatch
from corrie.producer.settings import Settings, TypeLike, name_of
from corrie.producer.spilling import set_aside
from corrie.producer.stored_names import StoredNames, stored_names
from corrie.runtime import env
from corrie.schema.arrow.rows import conformed, open_arrow, row_batches
from corrie.schema.retyping import rebuilt_types
from corrie.schema.shapes import Struct
from corrie.schema.widening import Need, Outgrown
from corrie.store.protocols import BlobStore

_MAX_COPIED_ROWS = 50_000


class Replacement(NamedTuple):
    shape: Struct | None
    """`None` drops the type."""
    batches: Iterable[Any] = ()


class Scope(Enum):
    """What the input stands for."""

    ONE_TYPE = auto()
    ALL_TYPES = auto()
    CHANGES = auto()


class CycleBuilder:
    names: StoredNames
    """Known once the draft is open."""

    def __init__(
        self,
        store: BlobStore,
        committed: CommittedVersion,
        settings: Settings,
        scope: Scope,
        *,
        allow_empty: bool,
    ) -> None:
        self.model = committed.model
        self.write_state = committed.write_state
        self.prior = committed.state
        self._draft: Draft | None = None
        self.warnings: list[str] = []
        """What the user should know if this cycle is published."""
        self.start_time, self.stopwatch = env.time(), Stopwatch()
        self._store = store
        self._settings = settings
        self._is_copy = False
        self._scope = scope
        self._allow_empty = allow_empty
        self._rows: Counter[str] = Counter()
        """For each type that was given at all: 0 if no records came for it."""
        self._type_names: dict[tuple[type, TypeLike | None], str] = {}
        self._deleted: dict[str, list[object]] = {}
        self._replaced: set[str] = set()
        """The root types that an update has replaced or dropped."""
        self._postponed: dict[str, Replacement] = {}
        self._cut_fields: set[str] = set()
        self._is_interim = False
        """Whether the draft is over an interim state, and not over the prior one."""

    @property
    def changes_schemas(self) -> bool:
        return self.prior is not None and self.prior.schemas != self.model.schemas

    @property
    def delta_base(self) -> State:
        """The prior state under this cycle's schemas. There must be a prior state."""
        base = self._open().base
        assert base is not None
        return base

    def add_one(self, record: object, as_type: TypeLike | None, if_absent: bool = False) -> None:
        """Like `add`, but it works out the type only for the first record of each class."""
        name = self._type_names.get((type(record), as_type))
        if name is None:
            [group] = Input([record], as_type).groups(lambda: self.model)
            self._add_group(replace(group, records=[record]), if_absent)
            if type(record) is not Detached:  # That one class stands for every type.
                self._type_names[type(record), as_type] = group.type_name
        else:
            self._add_records(name, (record,), if_absent, alter=False)

    def add(self, given: Input) -> None:
        for group in given.groups(lambda: self.model):
            self._add_group(group)
        if self._scope is Scope.ONE_TYPE and not self._rows:
            self._add_group(given.empty_group(self.model))
        elif self._scope is Scope.ALL_TYPES and given.type is not None:
            self._rows[name_of(given.type)] += 0

    def delete(self, given: TypeLike, keys: Iterable[object]) -> None:
        name, keys = self._existing(given), list(keys)
        self._open().delete(self.model.shape(name), keys)
        self._deleted.setdefault(name, []).extend(keys)

    def delete_found(self, query: Query[Any]) -> None:
        """The query is asked again, of the data as the steps so far have left it."""
        name, draft = self._existing(query.selection.matches.root.name), self._open()
        prior = self.write_state.empty if draft.base is None else draft.base.data
        selection = query.selection.moved_to(prior, self.model.shape(name))
        data, candidates = draft.current_among(name, selection.matches.first(None))
        found = selection.search_among(data, candidates)
        self.delete(name, list(Table(data, name).keys_at(found)))

    def patch(self, given: TypeLike, key: object, values: Mapping[str, object]) -> None:
        name = self._existing(given)
        reader = PatchReader(self.model.schemas, self.model.shape(name))
        self._patch(name, reader, reader.one(key, values), skips_missing=False)

    def patch_all(self, rows: object, given: TypeLike | None, skips_missing: bool) -> None:
        name = self._existing(self.model.default_type() if given is None else given)
        reader = PatchReader(self.model.schemas, self.model.shape(name))
        for patches in reader.all(rows):
            self._patch(name, reader, patches, skips_missing)

    def replace_all(self, name: str, rows: object, key: str | Sequence[str] | None) -> None:
        # Imported late, since it imports pyarrow.
        from corrie.producer.inference import shape_from

        reader = open_arrow(rows)
        paths = [key] if isinstance(key, str) else key
        shape = shape_from(reader.schema, name, paths, None, is_typed=True)
        self._replace_or_postpone(name, Replacement(shape, row_batches(reader, name)))

    def drop(self, name: str) -> None:
        self._replace_or_postpone(name, Replacement(None))

    def copy_from(self, old: State) -> None:
        """Makes the content that of `old`."""
        self._is_copy = True
        self._use(self.model.as_of(old))
        self.warnings += field_changes.copy_warnings(old, self.model)
        draft = self._open()
        for name in sorted(self.model.roots):
            self._rows[name] += draft.copy(old.data, name) if name in old else 0

    def compact(self, max_records: int) -> int:
        return self._open().compact(max_records)

    def finish(self) -> Change:
        if self._postponed:
            self._replace(self._postponed)
        if not self.model.schemas:
            raise UsageError("there is nothing to publish; add records, or give Producer a class")
        draft = self._open()
        whole = self._whole_roots()
        change = draft.finish(whole)
        if self._is_interim:
            change = self._copy_over_prior(change.applied())
        if not self._allow_empty:
            for name in whole:
                self._refuse_emptying(name, change)
        self.warnings += [
            f"{name} has no key, so equal records are stored once, and {count:,} were repeats; "
            "to keep them all, add a field that tells them apart"
            for name in whole
            if not getattr(self.model.schemas[name], "key", ())
            and (count := draft.repeat_count(name)) > 0
        ]
        if self.prior is not None:
            self.warnings += field_changes.kept_warnings(self._kept())
            if self.changes_schemas:
                self.warnings += field_changes.warnings(self.prior, self.model, whole, draft)
        return change

    def commit(self) -> None:
        """Brings the write state up to date, once the store has the version."""
        draft, self._draft = self._draft, None
        assert draft is not None
        draft.commit()

    def abort(self) -> None:
        draft, self._draft = self._draft, None
        if draft is not None:
            draft.abort()

    def _replace_or_postpone(self, name: str, replacement: Replacement) -> None:
        self._type_names.clear()
        is_much = self._rows.total() - self._rows[name] > _MAX_COPIED_ROWS
        if self._postponed or (
            is_much and not self._can_go_on(self.model.redefined({name: replacement.shape}), [name])
        ):
            batches = set_aside(replacement.batches, self._settings.resources)
            self._postponed[name] = replacement._replace(batches=batches)
        else:
            self._replace({name: replacement})

    def _replace(self, replacements: Mapping[str, Replacement]) -> None:
        model = self.model.redefined({name: it.shape for name, it in replacements.items()})
        can_go_on = self._can_go_on(model, replacements)
        self._replaced.update(replacements)
        for name in replacements:
            del self._rows[name]
            self._deleted.pop(name, None)
        if can_go_on:
            self.model = model
        else:
            self._switch_to(model, overruled=replacements)
        for name, replacement in replacements.items():
            for rows in replacement.batches:
                self._add_rows(name, rows, alter=True)

    def _can_go_on(self, model: Model, names: Collection[str]) -> bool:
        """Whether the present draft can take replacements for these types."""
        old = self.model
        is_same = (model.schemas, model.roots, model.kept) == (old.schemas, old.roots, old.kept)
        is_untouched = all(it not in self._rows and it not in self._deleted for it in names)
        # Under new schemas, a draft has converted the stored records of the types not yet replaced.
        return is_same and is_untouched and (not self.changes_schemas or self._replaced >= {*names})

    def _existing(self, given: TypeLike) -> str:
        """The name of a type whose records are sought by key."""
        name = name_of(given)
        self._require_unreplaced(name)
        if isinstance(given, type) and name in self.model.schemas:
            self._use(with_class(self.model, given))
        return name

    def _patch(self, name: str, reader: PatchReader, patches: Patches, skips_missing: bool) -> None:
        self._rows[name] += 0
        self.model.require_fit(name)
        while patches.keys:
            shape, draft = self.model.shape(name), self._open()
            found = draft.find(shape, patches.keys)
            if None in found:
                codec = KeyCodec.of(self.write_state.empty.layouts, shape)
                for key, ordinal in zip(patches.keys, found, strict=True):
                    if ordinal is None:
                        reader.check_absent(codec, key, may_skip=skips_missing)
                patches = patches.picked([at for at, it in enumerate(found) if it is not None])
                continue
            part = reader.partial_shape(shape, patches.fields | draft.new_fields(name))
            try:
                with self._in_stored_form(patches.rows, part) as rows:
                    self._rows[name] += draft.patch(part, patches.fields, rows, found)
                return
            except Outgrown as error:
                self._widen(name, error, alter=False)
                patches = patches.after(error.accepted)

    def _in_stored_form(self, rows: Any, shape: Struct) -> AbstractContextManager[Any]:
        is_dicts = isinstance(rows, list)
        return nullcontext(rows) if is_dicts else conformed(rows, shape, self._cut_fields)

    def _require_unreplaced(self, name: str) -> None:
        if name in self._replaced or name in self._postponed:
            raise UsageError(f"this update has replaced or dropped {name}; change it in the next")

    def _add_group(self, group: RecordGroup, if_absent: bool = False) -> None:
        name = group.type_name
        self._require_unreplaced(name)
        if self._scope is Scope.ONE_TYPE and self._rows and name not in self._rows:
            raise DataError(
                f"publish takes records of one type, but got {min(self._rows)} and {name}; "
                "use cycle() for several"
            )
        self._rows[name] += 0
        self._use(group.model)
        if self._scope is not Scope.CHANGES and name not in self.model.roots:
            raise UsageError(
                f"{name} is stored only inside other records; give it to Producer to make it a "
                "root type, or change single records of it with update()"
            )
        self.model.require_fit(name)
        self._add_records(name, group.records, if_absent, group.alter)
        for rows in group.batches:
            self._add_rows(name, rows, group.alter)

    def _add_records(
        self, name: str, records: Iterable[object], if_absent: bool, alter: bool
    ) -> None:
        rest, form = iter(records), InputForm.OBJECTS_OF_EXACT_CLASSES
        while True:
            try:
                added = self._open().add(
                    self.model.shape(name), rest, if_absent=if_absent, form=form
                )
            except Outgrown as error:
                self._widen(name, error, alter)
                rest = chain([error.record], rest)
            else:
                self._rows[name] += added
                return

    def _add_rows(self, name: str, rows: Any, alter: bool) -> None:
        while True:
            shape = self.model.shape(name)
            try:
                with conformed(rows, shape, self._cut_fields) as stored:
                    self._rows[name] += self._open().add_arrow(shape, stored)
                return
            except Outgrown as error:
                self._widen(name, error, alter)
                rows = rows.slice(error.accepted)

    def _widen(self, name: str, error: Outgrown, alter: bool) -> None:
        """Makes room for the value that the input stopped at, or raises."""
        self._rows[name] += error.accepted
        shape, misfit = self.model.shape(name), error.misfit
        assert misfit is not None
        try:
            model = self.model.widened_for(shape, misfit) if misfit.field else None
        except SchemaError:
            if misfit.need is not Need.SUBCLASS:
                raise
            model = None
        if model is None and misfit.need is Need.SUBCLASS:
            self._open().omissions.stored_as_base.add(misfit.value)
        elif model is None:
            raise DataError(str(error)) from None
        elif shape.model or alter or self.prior is None or name not in self.prior:
            self._switch_to(model)
        else:
            raise DataError(
                f"{error}. To widen the field, pass alter=True (--alter on the command line)"
            ) from None

    def _open(self) -> Draft:
        if self._draft is None:
            self._use(self.model)
            self.names = stored_names(self._store, self.prior, self.model.schemas)
            prior = self.prior
            if prior and not self._is_copy and rebuilt_types(prior.schemas, self.model.schemas):
                self._draft = self._draft_over_interim(prior)
            else:
                self._draft = self._draft_over_prior()
        return self._draft

    def _draft_over_prior(self) -> Draft:
        prior, renewed = self.prior, {}
        is_copy = self._is_copy or self._is_interim
        if prior is not None and self.changes_schemas:
            whole = self.model.roots if is_copy else self._whole_roots()
            renewed = field_changes.renewed(prior, self.model, whole, self.names.returning)
        return Draft(
            self.write_state,
            prior,
            is_strict=is_copy or self._scope is not Scope.CHANGES,
            replaced=self._replaced,
            kept=() if is_copy else self.model.kept,
            renewed=renewed,
        )

    def _draft_over_interim(self, source: State) -> Draft:
        whole = self._whole_roots()
        defaults = field_changes.new_defaults(source, self.model, whole)
        with self._settings.resources.in_use():
            write_state, state = interim_state(source, self.model, whole, defaults)
        self._is_interim = True
        is_strict = self._scope is not Scope.CHANGES
        return Draft(write_state, state, is_strict=is_strict, kept=self.model.kept)

    def _copy_over_prior(self, result: Dataset) -> Change:
        self._draft = self._draft_over_prior()
        for name in sorted(self.model.roots):
            self._draft.copy(result, name)
        return self._draft.finish(self.model.roots)

    def _whole_roots(self) -> list[str]:
        """The root types that the input stands for. Any other stays as it is."""
        if self._scope is Scope.CHANGES:
            return sorted(self._replaced & self.model.roots)
        declared = self.model.declared.roots if self._scope is Scope.ALL_TYPES else ()
        return sorted({*self._rows, *declared})

    def _kept(self) -> frozenset[tuple[str, str]]:
        """A copy of a state has every field, whatever the classes lack."""
        return frozenset() if self._is_copy else self.model.kept

    def _use(self, model: Model) -> None:
        if not self._is_copy:
            model = model.for_whole(self._whole_roots())
        if model is self.model:
            return
        self._type_names.clear()
        is_same = (model.schemas, model.roots) == (self.model.schemas, self.model.roots)
        if is_same and (self._draft is None or model.kept == self.model.kept):
            self.model = model
            return
        if self._draft is not None and self._scope is not Scope.ALL_TYPES:
            raise UsageError(
                "only the first records of an update or publish can bring a new type or new "
                "fields; put those first, or publish them by themselves"
            )
        self._switch_to(model)

    def _switch_to(self, model: Model, overruled: Collection[str] = ()) -> None:
        """What was put and deleted until now is done again, in a draft with the new schemas.

        That leaves out the `overruled` types.
        """
        before = self._draft
        puts = None if before is None else before.puts_so_far()
        self.abort()
        self._is_interim = False
        self.model, self.write_state = model, new_write_state(model, self.prior, self._settings)
        if before is None or puts is None or not model.schemas:
            return
        draft = self._open()
        for name, picked in puts.overruled.items():
            if name not in overruled:
                draft.copy(puts.data, name, picked)
        for name, keys in self._deleted.items():
            draft.delete(self.model.shape(name), keys)
        for name, picked in puts.standing.items():
            if name not in overruled:
                draft.copy(puts.data, name, picked)
        draft.given |= {name: it for name, it in before.given.items() if name not in overruled}
        draft.omissions.stored_as_base |= before.omissions.stored_as_base

    def _refuse_emptying(self, name: str, change: Change) -> None:
        if self._rows[name] or self.prior is None or name not in self.prior:
            return
        had = self.prior.sizes()[name].records
        # In a cycle, a root type may get all its records from inside those of another.
        emptied = self._scope is Scope.ONE_TYPE or change.counts.get(name) == (0, had)
        if had and emptied:
            raise DataError(
                f"there are no records for {name}, which has {had:,}; if it is meant to be "
                "emptied, pass allow_empty=True (--allow-empty on the command line)"
            )
