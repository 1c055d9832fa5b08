"""A record never changes, so when one is replaced, all that refer to it are replaced in turn.

Each type notes the successor of every record that is replaced. The draft goes through the types
leaves first, so a referrer is rewritten once, however many of its members changed.
"""

from libc.stdint cimport uint32_t

from corrie.engine.base.gil cimport release_gil_if_long
from corrie.engine.base.memory cimport Buffer, as32, as64, count32, count64, push32
from corrie.engine.base.slots cimport NOTHING, SlotTable, get
from corrie.engine.base.sorting cimport first_not_below
from corrie.engine.base.values cimport NULL_BITS, REFERENCE, Value
from corrie.engine.indexes.paths cimport MAX_PATHS
from corrie.engine.storage.block cimport read_value, unpack
from corrie.engine.storage.layout cimport OBJECT
from corrie.engine.write.input_batch cimport add_row, put_value, staged
from corrie.engine.write.interning cimport intern_batch
from corrie.engine.write.key_operations cimport drop, keep, with_key
from corrie.engine.write.references cimport find_references, reference_at
from corrie.engine.write.type_draft cimport TypeDraft, draft_of, flags_of, key_of, row_of
from corrie.engine.write.type_index cimport ADDED, DROPPED, GONE, KEPT, LIVE, SEEN


def superseded(TypeDraft draft):
    """Pairs of a record that others may hold, and the one that was put in its place."""
    cdef Value[MAX_PATHS] key
    cdef uint32_t ordinal, winner
    cdef size_t i
    pairs = []
    if draft.key is None or not draft.index.is_nested or not draft.last_by_key.count:
        return pairs
    for i in range(count64(draft.journal)):
        ordinal = <uint32_t>as64(draft.journal)[i]
        # One that a strict draft has seen in its input is a second record for the key, and fails.
        if flags_of(draft, ordinal) & (DROPPED | SEEN) == DROPPED:
            winner = with_key(draft, draft.last_by_key, key, key_of(draft, ordinal, key))
            if winner != NOTHING and flags_of(draft, winner) & KEPT:
                pairs.append((ordinal, winner))
    return pairs


def supersede(TypeDraft draft, pairs):
    """Comes after `rewrite`, as the record that was put may itself have been rewritten."""
    cdef uint32_t ordinal, winner
    for ordinal, winner in pairs:
        winner = successor(draft, winner)
        if not flags_of(draft, ordinal) & KEPT:
            note_successor(draft, ordinal, winner)


def merge_duplicates(TypeDraft draft, Buffer duplicates):
    """Comes after `rewrite`, which has already made one record of duplicates that it replaced."""
    cdef size_t i
    for i in range(0, count32(duplicates), 2):
        if successor(draft, as32(duplicates)[i]) == as32(duplicates)[i]:
            replace_record(draft, as32(duplicates)[i], successor(draft, as32(duplicates)[i + 1]))


def drafted_referrers(TypeDraft draft, int target_type, Buffer held):
    """The draft's new records that refer to any of `held`, a list of ordinals that ascends."""
    cdef Buffer referrers = Buffer(), found = Buffer()
    cdef uint32_t ordinal
    cdef size_t row
    cdef Py_ssize_t i
    release_gil_if_long(draft.segment.span.row_count)
    with nogil:
        for row in range(draft.segment.span.row_count):
            ordinal = draft.segment.span.ordinals[row]
            for i in range(find_references(draft.layout, row_of(draft, ordinal), found)):
                if reference_at(found, i).type == target_type:
                    if is_among(held, reference_at(found, i).ordinal):
                        push32(referrers, ordinal)
                        break
    return referrers


def rewrite(TypeDraft draft, Buffer ordinals, bint as_copies=False):
    """Replaces each record by one that holds its members' successors, or by a plain copy."""
    cdef size_t i
    release_gil_if_long(count32(ordinals))
    with nogil:
        for i in range(count32(ordinals)):
            stage_with_successors(draft, as32(ordinals)[i], add_row(draft.batch))
        intern_batch(draft, False, as_copies)
        for i in range(count32(ordinals)):
            if as32(ordinals)[i] != as32(draft.batch.ordinals)[i]:
                replace_record(draft, as32(ordinals)[i], as32(draft.batch.ordinals)[i])
        draft.batch.clear()


def given_by_key(TypeDraft draft, Buffer held, list held_by_type):
    """The new records that the input asks for, in a table for `with_key` if the type has a key.

    Those were put, or are among `held`, which ascends; one that `put_if_absent` passed over is
    neither. What they refer to is added to `held_by_type`, so referrers must come first.
    """
    cdef SlotTable table = SlotTable()
    cdef Buffer found = Buffer()
    cdef Value[MAX_PATHS] key
    cdef uint32_t ordinal
    cdef size_t row
    cdef Py_ssize_t i
    for row in range(draft.segment.span.row_count):
        ordinal = draft.segment.span.ordinals[row]
        if not (flags_of(draft, ordinal) & KEPT or is_among(held, ordinal)):
            continue
        if draft.key is not None:
            table.add(key_of(draft, ordinal, key) >> 32, ordinal)
        for i in range(find_references(draft.layout, row_of(draft, ordinal), found)):
            push32(held_by_type[reference_at(found, i).type], reference_at(found, i).ordinal)
    return table


def stays_null(TypeDraft draft, int field):
    """Whether a stored record that this cycle did not give again stays, with null in `field`."""
    cdef Value[MAX_PATHS] key
    cdef uint32_t ordinal, last
    for ordinal in range(draft.index.limit):
        if flags_of(draft, ordinal) & (LIVE | KEPT) == LIVE:
            if draft.last_by_key.count:
                if with_key(draft, draft.last_by_key, key, key_of(draft, ordinal, key)) != NOTHING:
                    continue
            last = successor(draft, ordinal)
            if flags_of(draft, last) & (LIVE | ADDED | GONE) in (LIVE, ADDED):
                if read_value(row_of(draft, last), field).bits == NULL_BITS:
                    return True
    return False


def renew(TypeDraft draft, Buffer stored, size_t start, Buffer added_fields, SlotTable given):
    """Replaces the records from `stored[start]` on, one for each row of defaults in the batch.

    Where the input has a record with the same key, the added fields come from that instead, so
    that the two are one record if they differ in nothing else.
    """
    cdef const uint32_t* ordinals = as32(stored) + start
    cdef Buffer same_key = Buffer(4 * draft.batch.count)
    cdef Value[MAX_PATHS] key
    cdef uint32_t i, new
    release_gil_if_long(draft.batch.count)
    with nogil:
        for i in range(draft.batch.count):
            as32(same_key)[i] = NOTHING
            if given.count:
                as32(same_key)[i] = with_key(draft, given, key, key_of(draft, ordinals[i], key))
            stage_renewed(
                draft, ordinals[i], staged(draft.batch, i), added_fields, as32(same_key)[i]
            )
        intern_batch(draft, False, False)
        for i in range(draft.batch.count):
            new = as32(draft.batch.ordinals)[i]
            # A record that the input changes in other ways too is left to the rules for keys.
            if as32(same_key)[i] == NOTHING or successor(draft, as32(same_key)[i]) == new:
                replace_record(draft, ordinals[i], new)
        draft.batch.clear()


def movable(TypeDraft draft, size_t live_count, size_t most):
    """Up to `most` of the highest records, of those that would have a hole to move down into."""
    cdef Buffer ordinals = Buffer()
    cdef uint32_t ordinal = draft.index.limit
    while ordinal > live_count and count32(ordinals) < most:
        ordinal -= 1
        if flags_of(draft, ordinal) & LIVE:
            push32(ordinals, ordinal)
    return ordinals


cdef inline bint is_among(Buffer ascending, uint32_t ordinal) noexcept nogil:
    cdef size_t at = first_not_below(as32(ascending), count32(ascending), ordinal)
    return at < count32(ascending) and as32(ascending)[at] == ordinal


cdef int stage_renewed(
    TypeDraft draft, uint32_t ordinal, Value* row, Buffer added_fields, uint32_t drafted
) except -1 nogil:
    cdef uint32_t field
    cdef size_t i
    cdef void* target
    for i in range(count32(added_fields)):
        field = as32(added_fields)[i]
        if drafted != NOTHING:
            put_value(draft.batch, row + field, read_value(row_of(draft, drafted), field))
        if draft.layout.types[field] == REFERENCE and row[field].bits != NULL_BITS:
            target = draft_of(draft, draft.layout.targets[field])
            if drafted == NOTHING:
                row[field].bits = as32((<TypeDraft>target).batch.ordinals)[row[field].bits]
            row[field].bits = successor(<TypeDraft>target, row[field].bits)
    return stage_with_successors(draft, ordinal, row)


cdef int stage_with_successors(TypeDraft draft, uint32_t ordinal, Value* row) except -1 nogil:
    """Where the record has null, `row` stays as it is."""
    cdef Value* values = <Value*>draft.values.data
    cdef const int* targets = draft.layout.targets
    cdef uint32_t* members
    cdef int target
    cdef size_t i
    unpack(row_of(draft, ordinal), values, draft.scratch)
    if draft.layout.kind != OBJECT:
        members = <uint32_t*>values.data
        for i in range(values.bits // 4):
            target = targets[i % draft.layout.arity]
            members[i] = successor(<TypeDraft>draft_of(draft, target), members[i])
        return put_value(draft.batch, row, values[0])
    for i in range(<size_t>draft.layout.value_count):
        if values[i].bits == NULL_BITS:
            continue
        if draft.layout.types[i] == REFERENCE:
            values[i].bits = successor(<TypeDraft>draft_of(draft, targets[i]), values[i].bits)
        put_value(draft.batch, row + i, values[i])
    return 0


cdef int replace_record(TypeDraft draft, uint32_t old, uint32_t new) except -1 nogil:
    cdef uint32_t flags = flags_of(draft, old)
    if flags & KEPT or (draft.index.is_root and flags & (LIVE | DROPPED) == LIVE):
        keep(draft, new)
    elif flags & DROPPED and not flags_of(draft, new) & (KEPT | LIVE):
        drop(draft, new)
    drop(draft, old)
    return note_successor(draft, old, new)


cdef int note_successor(TypeDraft draft, uint32_t old, uint32_t new) except -1 nogil:
    if old != new:
        push32(draft.replaced, old)
        draft.successors.put(old, new)
    return 0


cdef uint32_t successor(TypeDraft draft, uint32_t ordinal) noexcept nogil:
    while get(&draft.successors.slots, ordinal) != NOTHING:
        ordinal = get(&draft.successors.slots, ordinal)
    return ordinal
