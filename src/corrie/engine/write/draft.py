"""A draft: the next state of a write_state, while it is being put together.

Records are staged as they arrive and interned a batch at a time. `finish` passes replacements up to
the records that hold them, settles what is added and removed, and judges the keys. After any error,
the one thing to do is `abort`.
"""

from __future__ import annotations

import threading
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import repeat
from typing import TYPE_CHECKING, Any

from corrie.engine.base.memory import Buffer
from corrie.engine.base.refusal import Refused
from corrie.engine.base.slots import SlotTable
from corrie.engine.indexes.keys import KeyCodec
from corrie.engine.state import State
from corrie.engine.storage import ordinals
from corrie.engine.storage.stack import TypeStack
from corrie.engine.views.compiling import field_position
from corrie.engine.write import key_operations, resolving, rewriting
from corrie.engine.write.change import Change, TypeChange
from corrie.engine.write.conflict import Conflict
from corrie.engine.write.input_batch import stage_copies
from corrie.engine.write.interning import check_rewritten_maps, flush, twins
from corrie.engine.write.interning_thread import InterningThread
from corrie.engine.write.kept_fields import KeptFields
from corrie.engine.write.messages import explain_conflict, explain_key, explain_refusal
from corrie.engine.write.referrers import referrers_of
from corrie.engine.write.type_draft import TypeDraft
from corrie.errors import UsageError
from corrie.schema.paths import field_at, key_path
from corrie.schema.schemas import targets
from corrie.schema.shapes import Struct

if TYPE_CHECKING:
    from corrie.engine.write.write_state import WriteState

BATCH_ROWS = 2048


class Draft:
    def __init__(
        self,
        write_state: WriteState,
        is_strict: bool,
        kept: Collection[tuple[str, str]],
        renewed: Mapping[str, Struct],
    ) -> None:
        self._write_state, self._renewed = write_state, renewed
        self.prior = write_state.data
        self.drafts = {
            name: TypeDraft(index, is_strict, name in renewed)
            for name, index in write_state.indexes.items()
        }
        self.data = self.prior.replace(
            {
                name: TypeStack(stack.type, [*stack.segments, self.drafts[name].segment], 0, stack)
                for name, stack in self.prior.by_name.items()
            }
        )
        for draft in self.drafts.values():
            draft.open(self.prior, self.data, list(self.drafts.values()))
        self._leaves_first = [self.drafts[name] for name in write_state.order]
        self._interning = InterningThread(
            self._leaves_first, may_overlap=write_state.has_second_thread
        )
        self._kept = KeptFields(self.prior, self.drafts, kept) if kept else None
        self._given = dict.fromkeys(self.drafts, 0)
        self._absent_deletes: list[tuple[TypeDraft, KeyCodec, object]] = []
        self._moves: dict[str, Buffer] = {}
        self._change: Change | None = None
        self._lock = threading.RLock()
        self._is_open = True

    def add(self, shape: Struct, records: Iterable[object], *, if_absent: bool = False) -> int:
        encoder, batch = (
            self._write_state.encoding.encoder(shape),
            self.drafts[shape.name].index.batch,
        )
        rest = iter(records)
        with self._lock:
            self._check_open()
            before = self._given[shape.name]
            try:
                while True:
                    self._given[shape.name] += encoder.give_some(rest, if_absent, BATCH_ROWS)
                    if batch.given_count < BATCH_ROWS:
                        return self._given[shape.name] - before
                    self._flush(more_to_come=True)
            except Refused as refused:
                raise explain_refusal(refused, shape, self._given[shape.name]) from None

    def add_arrow(self, shape: Struct, rows: Any) -> int:
        """`rows` is a StructArray from `schema.arrow_rows.conform`."""
        column = self._write_state.encoding.column(shape, rows)
        done = 0
        with self._lock:
            self._check_open()
            try:
                while done < len(rows):
                    done += column.give_some(done, BATCH_ROWS)
                    self._flush(more_to_come=True)
            except Refused as refused:
                refused.record = rows[done + refused.position]
                raise explain_refusal(refused, shape, self._given[shape.name] + done) from None
            self._given[shape.name] += done
        return done

    def copy(self, state: State, type_name: str, picked: Buffer | None = None) -> int:
        """Adds a type's records from another state, or those picked, matching fields by name."""
        source = state.seen_as(self.data.layouts.schemas).data
        stack = source.by_name[type_name]
        live = stack.ordinals() if picked is None else picked
        batches = [draft.index.batch for draft in self.drafts.values()]
        with self._lock:
            self._check_open()
            for start in range(0, ordinals.count(live), BATCH_ROWS):
                stage_copies(batches, source, stack.type.number, live, start, start + BATCH_ROWS)
                self._flush(more_to_come=True)
        return ordinals.count(live)

    def delete(self, shape: Struct, keys: Iterable[object]) -> None:
        if not shape.key:
            raise UsageError(f"{shape.name} has no key to delete by; publish it whole instead")
        self._require_stored_key(shape)
        draft = self.drafts[shape.name]
        codec = KeyCodec.of(self.prior.layouts, shape)
        with self._lock:
            for key in keys:
                self._check_open()
                self._flush()
                try:
                    if not key_operations.delete(draft, codec, key) and draft.index.is_nested:
                        self._absent_deletes.append((draft, codec, key))
                except Refused:
                    raise explain_key(shape, codec, key) from None

    def compact(self, max_records: int) -> int:
        """Moves some of the highest records down into holes, and returns how many."""
        moved = 0
        for name in self._write_state.order:
            count = self.prior.by_name[name].count
            self._moves[name] = rewriting.movable(self.drafts[name], count, max_records - moved)
            moved += ordinals.count(self._moves[name])
            if moved:  # Its referrers will be rewritten, which moves them anyway.
                break
        return moved

    def finish(self, whole: Collection[str] = ()) -> Change:
        """`whole` names the root types whose records go unless they were given."""
        with self._lock, self._explaining():
            self._check_open()
            self._is_open = False
            self._flush()
            self._interning.close()
            for name in whole:
                resolving.drop_all_but_kept(self.drafts[name])
            given = self._given_by_key() if self._renewed else {}
            for name in self._write_state.order:
                self._rewrite(name, given)
            for name in reversed(self._write_state.order):
                draft = self.drafts[name]
                resolving.resolve_changes(draft, name in whole, name in self._write_state.rekeyed)
                check_rewritten_maps(draft)
            for draft, codec, key in self._absent_deletes:
                key_operations.check_stayed_deleted(draft, codec, key)
        changed = {
            n: draft for n, draft in self.drafts.items() if draft.added.size + draft.removed.size
        }
        types = {name: self._type_change(name, draft) for name, draft in changed.items()}
        self._change = Change(self.prior, self.data, types)
        return self._change

    def commit(self, state: State) -> None:
        assert self._change is not None
        self._write_state.sharding.commit(self._change)
        for draft in self._leaves_first:
            draft.commit()
        self._write_state.advance(state)

    def abort(self) -> None:
        with self._lock:
            self._is_open = False
            self._interning.close()
            for draft in self._leaves_first:
                draft.abort()

    def stays_null(self, type_name: str, field: str) -> bool:
        """After `finish`: whether a stored record that was not given again has null there."""
        position = field_position(self.prior.layouts, type_name, field)
        return rewriting.stays_null(self.drafts[type_name], position)

    def referrers(self, referrer_type: str, target_type: str, held: Buffer) -> Buffer:
        """The records, old and new, that refer directly to any of `held`."""
        number = self.drafts[target_type].index.type.number
        new = rewriting.drafted_referrers(
            self.drafts[referrer_type], number, ordinals.union([held])
        )
        return ordinals.union([referrers_of(self.prior, referrer_type, target_type, held), new])

    def _given_by_key(self) -> dict[str, SlotTable]:
        held, given = [Buffer() for _ in self.drafts], {}
        for name in reversed(self._write_state.order):
            draft = self.drafts[name]
            own = ordinals.union([held[draft.index.type.number]])
            given[name] = rewriting.given_by_key(draft, own, held)
        return given

    def _rewrite(self, name: str, given: Mapping[str, SlotTable]) -> None:
        draft = self.drafts[name]
        superseded = rewriting.superseded(draft)
        equals = Buffer()
        if name in self._write_state.narrowed and name not in self._renewed:
            equals = twins(draft, self.prior.by_name[name].ordinals())
        referrers = [
            self.referrers(name, target, self.drafts[target].replaced)
            for target in set(targets(draft.index.type.schema))
            if self.drafts[target].replaced.size
        ]
        if name in self._renewed:
            _, drafted = self.prior.by_name[name].partition(ordinals.union(referrers))
            rewriting.rewrite(draft, drafted)
            self._renew(name, given[name])
        elif referrers:
            rewriting.rewrite(draft, ordinals.union(referrers))
        elif name in self._moves:
            rewriting.rewrite(draft, self._moves[name], as_copies=True)
        rewriting.unite(draft, equals)
        rewriting.supersede(draft, superseded)

    def _renew(self, name: str, given: SlotTable) -> None:
        draft, shape = self.drafts[name], self._renewed[name]
        encoder, stored = (
            self._write_state.encoding.encoder(shape),
            self.prior.by_name[name].ordinals(),
        )
        added = [field_position(self.prior.layouts, name, member.name) for member in shape.members]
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

    def _type_change(self, name: str, draft: TypeDraft) -> TypeChange:
        prior, drafted = self.prior.by_name[name], self.data.by_name[name]
        extents = self._write_state.sharding.extents_with(prior, drafted, draft.added)
        return TypeChange(draft.added, draft.removed, extents, draft.index.limit)

    def _flush(self, *, more_to_come: bool = False) -> None:
        if self._kept is not None:
            self._kept.fill_staged()
        with self._explaining():
            self._interning.intern(more_to_come=more_to_come)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except Conflict as conflict:
            raise explain_conflict(conflict, self) from None

    def _require_stored_key(self, shape: Struct) -> None:
        """Defaults are filled in last, so no stored record can be found by one before that."""
        schemas = self.prior.layouts.schemas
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
