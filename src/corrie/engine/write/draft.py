"""A draft: the next version of a dataset, while it is being put together.

Records are staged (copied into a batch) as they arrive, and interned (given the ordinal of an equal
record, or a new one) a batch at a time. `finish` replaces the records that refer to a replaced one,
works out what is added and removed, and checks the keys. After any error, call `abort`.
"""

from __future__ import annotations

import threading
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import repeat
from types import MappingProxyType
from typing import Any, NamedTuple

from corrie.engine.base.memory import Buffer
from corrie.engine.base.refusal import Refused
from corrie.engine.base.slots import SlotTable
from corrie.engine.indexes.keys import KeyCodec
from corrie.engine.state import State
from corrie.engine.storage import ordinals
from corrie.engine.storage.dataset import Dataset
from corrie.engine.storage.stack import TypeStack
from corrie.engine.views.compiling import field_position
from corrie.engine.write import key_operations, resolving, rewriting
from corrie.engine.write.change import Change, TypeChange
from corrie.engine.write.conflict import Conflict
from corrie.engine.write.copying import Copying
from corrie.engine.write.encoding import InputForm
from corrie.engine.write.group_rewriting import rewrite_group
from corrie.engine.write.interning import check_rewritten_maps, find_duplicates, flush
from corrie.engine.write.interning_thread import InterningThread
from corrie.engine.write.kept_fields import KeptFields
from corrie.engine.write.messages import (
    explain_conflict,
    explain_copy,
    explain_key,
    explain_refusal,
)
from corrie.engine.write.referrers import referrers_of
from corrie.engine.write.type_draft import TypeDraft
from corrie.engine.write.write_state import WriteState
from corrie.errors import DataError, UsageError
from corrie.schema.order import Group
from corrie.schema.paths import field_at, key_path
from corrie.schema.retyping import rebuilt_types
from corrie.schema.schemas import ObjectSchema, Schemas, fields_of, targets
from corrie.schema.shapes import Struct
from corrie.schema.widening import Outgrown

BATCH_ROWS = 2048
ARROW_BATCH_VALUES = 1 << 18
"""Arrow is staged so fast that a batch of few values would not be worth handing over."""


class Puts(NamedTuple):
    """Ordinals in `data`, by type."""

    data: Dataset
    standing: dict[str, Buffer]
    overruled: dict[str, Buffer]
    """Replaced or deleted since. They matter because other records may hold copies of them."""


class Draft:
    def __init__(
        self,
        write_state: WriteState,
        prior: State | None,
        *,
        is_strict: bool = False,
        replaced: Collection[str] = (),
        kept: Collection[tuple[str, str]] = (),
        renewed: Mapping[str, Struct] = MappingProxyType({}),
    ) -> None:
        """A strict draft is given root types whole. Any other is an update.

        `replaced` are root types that an update gives whole, which spares it a lookup of each key.
        `kept` are fields, by type and name, that the input lacks and that keep their stored values.
        Every stored record of a `renewed` type is replaced by one with the defaults of that shape.
        If the schemas call for a rebuild (see `schema.retyping`), all roots must be given whole.
        """
        self._write_state, self._renewed, self._is_strict = write_state, renewed, is_strict
        self.base = None if prior is None else prior.seen_as(write_state.schemas)
        """The prior state under the new schemas, which is what the delta applies to."""
        self._prior = write_state.empty if self.base is None else self.base.data
        self.omissions = write_state.omissions
        self.omissions.stored = stored = {} if prior is None else prior.schemas
        self._rekeyed = _rekeyed(stored, write_state.schemas)
        rebuilt = rebuilt_types(stored, write_state.schemas) if stored else set()
        self._narrowed = _narrowed(stored, write_state.schemas) - rebuilt
        self._types = {
            name: TypeDraft(
                index, is_strict or (name in replaced and not index.is_nested), name in renewed
            )
            for name, index in write_state.indexes.items()
        }
        self._data = self._prior.replace(
            {
                name: TypeStack(stack.type, [*stack.segments, self._types[name].segment], 0, stack)
                for name, stack in self._prior.by_name.items()
            }
        )
        with write_state.resources.in_use():
            for name, draft in self._types.items():
                findable = write_state.empty if name in rebuilt else self._prior
                draft.open(findable, self._data, list(self._types.values()))
        self._leaves_first = [self._types[name] for name in write_state.order]
        self._interning = InterningThread(self._leaves_first, write_state.resources)
        self._kept = KeptFields(self._prior, self._types, kept) if kept else None
        self.given = dict.fromkeys(self._types, 0)
        """How many records of each type were added by themselves."""
        self._absent_deletes: list[tuple[TypeDraft, KeyCodec, object]] = []
        self._moves: dict[str, Buffer] = {}
        self._change: Change | None = None
        self._lock = threading.RLock()
        self._is_open = True

    def add(
        self,
        shape: Struct,
        records: Iterable[object],
        *,
        if_absent: bool = False,
        form: InputForm = InputForm.OBJECTS,
    ) -> int:
        """After `Outgrown`, unlike any other error, the draft is still sound."""
        encoder = self._write_state.encoders[form].root(shape)
        batch = self._types[shape.name].index.batch
        rest = iter(records)
        with self._lock:
            self._check_open()
            before = self.given[shape.name]
            try:
                while True:
                    self.given[shape.name] += encoder.give_some(rest, if_absent, BATCH_ROWS)
                    if batch.given_count < BATCH_ROWS:
                        return self.given[shape.name] - before
                    self._flush(more_to_come=True)
            except Refused as refused:
                raise self._stopped(refused, shape, before) from None

    def add_arrow(self, shape: Struct, rows: Any) -> int:
        """`rows` is a StructArray from `schema.arrow.rows.conform`."""
        column = self._write_state.columns.root(shape, rows)
        batch_rows = max(BATCH_ROWS, len(rows) * ARROW_BATCH_VALUES // (column.value_count or 1))
        with self._lock:
            self._check_open()
            before = self.given[shape.name]
            try:
                while (done := self.given[shape.name] - before) < len(rows):
                    self.given[shape.name] += column.give_some(done, batch_rows)
                    self._flush(more_to_come=True)
            except Refused as refused:
                refused.record = rows[done + refused.position]
                raise self._stopped(refused, shape, before) from None
        return len(rows)

    def copy(
        self,
        source: Dataset,
        type_name: str,
        picked: Buffer | None = None,
        *,
        defaults: Mapping[str, Struct] = MappingProxyType({}),
    ) -> int:
        """Adds a type's records from another dataset, or those picked; see `copying`."""
        copier = Copying(source, self._write_state.targets, defaults).copier(type_name)
        live = source.by_name[type_name].ordinals() if picked is None else picked
        rest = iter(memoryview(live).cast("I"))
        with self._lock:
            self._check_open()
            self._flush()
            try:
                while copier.give_some(rest, False, BATCH_ROWS):
                    self._flush(more_to_come=True)
            except Refused as refused:
                raise explain_copy(refused, source, type_name) from None
        return ordinals.count(live)

    def delete(self, shape: Struct, keys: Collection[object]) -> None:
        if not shape.key:
            raise UsageError(f"{shape.name} has no key to delete by; publish it whole instead")
        self._require_stored_key(shape)
        draft = self._types[shape.name]
        codec = KeyCodec.of(self._prior.layouts, shape)
        with self._lock:
            self._check_open()
            self._flush()
            for key in keys:
                try:
                    if not key_operations.delete(draft, codec, key) and draft.index.is_nested:
                        self._absent_deletes.append((draft, codec, key))
                except Refused as refused:
                    if refused.misfit is None:  # Otherwise no record has needed such a key yet.
                        raise explain_key(shape, codec, key) from None

    def find(self, shape: Struct, keys: Iterable[object]) -> list[int | None]:
        """For each key, the record that has it after the steps so far."""
        self._require_stored_key(shape)
        with self._lock:
            self._check_open()
            self._flush()
            codec = KeyCodec.of(self._prior.layouts, shape)
            return key_operations.current_ordinals(self._types[shape.name], codec, keys)

    def new_fields(self, type_name: str) -> frozenset[str]:
        """Those in which the stored records are about to get a default."""
        members = self._renewed[type_name].members if type_name in self._renewed else ()
        return frozenset(it.name for it in members)

    def patch(self, part: Struct, fields: Collection[str], rows: Any, found: list[Any]) -> int:
        """Puts records with these fields from the rows, and the others from the records `found`.

        `part` has the rows' fields, and `new_fields` with their defaults. The rows are dicts, or
        Arrow as for `add_arrow`.
        """
        name, new = part.name, self.new_fields(part.name)
        batch, schema = self._types[name].index.batch, self._write_state.schemas[name]
        others = [(at, it.name) for at, it in enumerate(fields_of(schema)) if it.name not in fields]
        old_places = ordinals.of(at for at, field in others if field not in new)
        new_places = ordinals.of(at for at, field in others if field in new)
        with self._lock:
            before = self.given[name]
            while (done := self.given[name] - before) < len(rows):
                some = found[done : done + BATCH_ROWS]
                try:
                    self.given[name] += self._stage_some(part, rows, done)
                except Refused as refused:
                    raise self._stopped(refused, part, before) from None
                finally:  # After `Outgrown` too, the rows before it must be whole.
                    if self._kept is not None:
                        self._kept.fill_staged()
                    batch.copy_fields(old_places, self._data, some)
                    if new:
                        batch.copy_fields(new_places, self._data, self._only_drafted(name, some))
                    with self._conflicts_as_errors():
                        self._interning.intern(more_to_come=False)
        return len(rows)

    def current_among(self, type_name: str, stored: Buffer) -> tuple[Dataset, Buffer]:
        """Those of the stored records that still stand, and all that were put; and their data."""
        with self._lock:
            self._flush()
            draft = self._types[type_name]
            standing, _ = key_operations.kept_and_dropped(draft)
            return self._data, ordinals.union([key_operations.not_dropped(draft, stored), standing])

    def puts_so_far(self) -> Puts:
        """For going on in another draft. This one need not be consistent yet."""
        with self._lock:
            self._flush()
            found = {name: key_operations.kept_and_dropped(it) for name, it in self._types.items()}
        standing = {name: kept for name, (kept, _) in found.items() if kept.size}
        overruled = {
            name: dropped
            for name, (_, dropped) in found.items()
            if dropped.size and self._types[name].index.is_nested and not self._is_strict
        }
        return Puts(self._data, standing, overruled)

    def compact(self, max_records: int) -> int:
        """Moves some of the highest records down into holes, and returns how many."""
        moved = 0
        # Within a type that contains itself, a move would set off others that open new holes.
        for (name,), _ in (it for it in self._write_state.groups if not it.is_recursive):
            count = self._prior.by_name[name].count
            self._moves[name] = rewriting.movable(self._types[name], count, max_records - moved)
            moved += ordinals.count(self._moves[name])
            if moved:  # Its referrers will be rewritten, which moves them anyway.
                break
        return moved

    def finish(self, whole: Collection[str] = ()) -> Change:
        """`whole` names the root types whose records go unless they were given."""
        with self._lock, self._conflicts_as_errors():
            self._check_open()
            self._is_open = False
            self._flush()
            self._interning.close()
            for name in whole:
                resolving.drop_all_but_kept(self._types[name])
            given = self._given_by_key() if self._renewed else {}
            for names, is_recursive in self._write_state.groups:
                if is_recursive:
                    rewrite_group(names, self._types, self._data, self._referrers)
                else:
                    self._rewrite(names[0], given)
            for group in reversed(self._write_state.groups):
                self._resolve(group, whole)
            for draft, codec, key in self._absent_deletes:
                key_operations.check_stayed_deleted(draft, codec, key)
        changed = {
            n: draft for n, draft in self._types.items() if draft.added.size + draft.removed.size
        }
        types = {name: self._type_change(name, draft) for name, draft in changed.items()}
        self._change = Change(self._prior, self._data, types)
        return self._change

    def commit(self) -> None:
        """Brings the write state up to date, once the change is in the store."""
        assert self._change is not None
        for draft in self._leaves_first:
            draft.commit()
        self._write_state.update_shards(self._change)

    def abort(self) -> None:
        with self._lock:
            self._is_open = False
            self._interning.close()
            for draft in self._leaves_first:
                draft.abort()

    def repeat_count(self, type_name: str) -> int:
        """After `finish`, for a type that was given whole: how many records equalled another."""
        assert self._change is not None
        added, removed = self._change.counts.get(type_name, (0, 0))
        return self.given[type_name] - (self._prior.by_name[type_name].count + added - removed)

    def stays_null(self, type_name: str, field: str) -> bool:
        """After `finish`: whether a stored record that was not given again has null there."""
        position = field_position(self._prior.layouts, type_name, field)
        return rewriting.stays_null(self._types[type_name], position)

    def _stage_some(self, shape: Struct, rows: Any, start: int) -> int:
        some = rows[start : start + BATCH_ROWS]
        if isinstance(rows, list):
            encoder = self._write_state.encoders[InputForm.OBJECTS_OF_EXACT_CLASSES].root(shape)
            return encoder.give_some(iter(some), False, BATCH_ROWS)
        try:
            return self._write_state.columns.root(shape, some).give_some(0, BATCH_ROWS)
        except Refused as refused:
            refused.record = some[refused.position]
            raise

    def _only_drafted(self, type_name: str, found: list[int]) -> list[int | None]:
        _, drafted = self._prior.by_name[type_name].partition(ordinals.of(found))
        known = set(ordinals.listed(drafted))
        return [it if it in known else None for it in found]

    def _referrers(self, referrer_type: str, target_type: str, held: Buffer) -> Buffer:
        """The records, old and new, that refer directly to any of `held`."""
        number = self._types[target_type].index.type.number
        new = rewriting.drafted_referrers(
            self._types[referrer_type], number, ordinals.union([held])
        )
        return ordinals.union([referrers_of(self._prior, referrer_type, target_type, held), new])

    def _given_by_key(self) -> dict[str, SlotTable]:
        held, given = [Buffer() for _ in self._types], {}
        for name in reversed(self._write_state.order):
            draft = self._types[name]
            own = ordinals.union([held[draft.index.type.number]])
            given[name] = rewriting.given_by_key(draft, own, held)
        return given

    def _rewrite(self, name: str, given: Mapping[str, SlotTable]) -> None:
        draft = self._types[name]
        superseded = rewriting.superseded(draft)
        duplicates = Buffer()
        if name in self._narrowed and name not in self._renewed:
            duplicates = find_duplicates(draft, self._prior.by_name[name].ordinals())
        referrers = [
            self._referrers(name, target, self._types[target].replaced)
            for target in set(targets(draft.index.type.schema))
            if self._types[target].replaced.size
        ]
        if name in self._renewed:
            _, drafted = self._prior.by_name[name].partition(ordinals.union(referrers))
            rewriting.rewrite(draft, drafted)
            self._renew(name, given[name])
        elif referrers:
            rewriting.rewrite(draft, ordinals.union(referrers))
        elif name in self._moves:
            rewriting.rewrite(draft, self._moves[name], as_copies=True)
        rewriting.merge_duplicates(draft, duplicates)
        rewriting.supersede(draft, superseded)

    def _resolve(self, group: Group, whole: Collection[str]) -> None:
        drafts = [self._types[name] for name in group.names]
        checking_all_keys = [
            draft
            for name, draft in zip(group.names, drafts, strict=True)
            if name in self._rekeyed or (name in whole and resolving.has_repeated_keys(draft))
        ]
        if group.is_recursive:
            resolving.resolve_group(drafts, checking_all_keys)
        else:
            resolving.resolve_changes(drafts[0], bool(checking_all_keys))
        for draft in drafts:
            check_rewritten_maps(draft)

    def _renew(self, name: str, given: SlotTable) -> None:
        draft, shape = self._types[name], self._renewed[name]
        encoder = self._write_state.encoders[InputForm.OBJECTS].root(shape)
        stored = self._prior.by_name[name].ordinals()
        added = [field_position(self._prior.layouts, name, member.name) for member in shape.members]
        for start in range(0, ordinals.count(stored), BATCH_ROWS):
            count = min(BATCH_ROWS, ordinals.count(stored) - start)
            try:
                # An empty dict is encoded as a record of defaults.
                encoder.give_some(repeat({}, count), False, BATCH_ROWS)
            except Refused as refused:
                raise refused.error(name, "the class's default") from None
            for each in self._leaves_first:
                each.take_staged()
            flush([each for each in self._leaves_first if each is not draft])
            rewriting.renew(draft, stored, start, ordinals.of(added), given)

    def _stopped(self, refused: Refused, shape: Struct, given_before: int) -> DataError:
        error = explain_refusal(refused, shape, self.given[shape.name])
        self.given[shape.name] += refused.position
        if isinstance(error, Outgrown):
            error.accepted, error.record = self.given[shape.name] - given_before, refused.record
        return error

    def _type_change(self, name: str, draft: TypeDraft) -> TypeChange:
        prior, drafted = self._prior.by_name[name], self._data.by_name[name]
        extents = self._write_state.sharding.extents_with(prior, drafted, draft.added)
        return TypeChange(draft.added, draft.removed, extents, draft.index.limit)

    def _flush(self, *, more_to_come: bool = False) -> None:
        if self._kept is not None:
            self._kept.fill_staged()
        with self._conflicts_as_errors():
            self._interning.intern(more_to_come=more_to_come)

    @contextmanager
    def _conflicts_as_errors(self) -> Iterator[None]:
        try:
            yield
        except Conflict as conflict:
            raise explain_conflict(conflict, self._data, self._types, self._referrers) from None

    def _require_stored_key(self, shape: Struct) -> None:
        """Defaults are filled in last, so no stored record can be found by one before that."""
        schemas = self._prior.layouts.schemas
        for path in shape.key if self._renewed else ():
            for step in key_path(schemas, shape.name, path):
                owner, field = step[0], field_at(schemas, step).name
                added = self._renewed[owner].members if owner in self._renewed else ()
                if any(member.name == field for member in added):
                    raise UsageError(
                        f"the key of {shape.name} has the new field {owner}.{field}, which the "
                        "stored records do not have yet; run an empty update() before deleting"
                    )

    def _check_open(self) -> None:
        if not self._is_open:
            raise UsageError("this cycle has ended; start another")


def _rekeyed(before: Schemas, after: Schemas) -> set[str]:
    """The types whose stored records have never been checked against their present key."""
    return {name for name in after if name in before and _key(before, name) != _key(after, name)}


def _narrowed(before: Schemas, after: Schemas) -> set[str]:
    """The types that lost a field, and have no key to keep their records distinct."""
    return {
        name
        for name, schema in after.items()
        if isinstance(schema, ObjectSchema)
        and isinstance(old := before.get(name), ObjectSchema)
        and not schema.key
        and old.fields != schema.fields
        and set(old.fields) - set(schema.fields)
    }


def _key(schemas: Schemas, name: str) -> tuple[str, ...]:
    schema = schemas[name]
    return schema.key if isinstance(schema, ObjectSchema) else ()
