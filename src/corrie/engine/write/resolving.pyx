"""The end of a draft: which records are added and removed, and whether each key has one record.

A record stays while something refers to it. One of a root type also stays until it is dropped.
A type is resolved after all those that refer to it, so its reference counts are final by then, and
a record that is removed and added again is no change.
"""

from libc.stdint cimport uint32_t, uint64_t

from corrie.engine.base.bits cimport prefetch
from corrie.engine.base.gil cimport release_gil_if_long
from corrie.engine.base.memory cimport Buffer, as32, as64, count32, count64, push32, push64
from corrie.engine.base.slots cimport NOTHING, SlotTable, prefetch_home
from corrie.engine.base.sorting cimport sort_unique32, sort_unique64
from corrie.engine.base.values cimport REFERENCE, Value, same_values
from corrie.engine.indexes.paths cimport MAX_PATHS
from corrie.engine.storage.block cimport Row
from corrie.engine.storage.layout cimport MAX_ORDINALS, OBJECT
from corrie.engine.write.key_operations cimport conflict, drop, with_key
from corrie.engine.write.references cimport Reference, find_references, reference_at
from corrie.engine.write.type_draft cimport TypeDraft, draft_of, edit, flags_of, key_of, row_of
from corrie.engine.write.type_index cimport (
    ADDED, DISPLACED, DROPPED, GONE, KEPT, LIVE, Entry, entry_of,
)


cdef enum:
    AHEAD = 16

MOST_KEYS_IN_A_TABLE = 1 << 18


def drop_all_but_kept(TypeDraft draft):
    """For a root type that was given whole."""
    cdef uint32_t ordinal
    release_gil_if_long(draft.index.limit // 8)
    with nogil:
        for ordinal in range(draft.index.limit):
            if flags_of(draft, ordinal) & (LIVE | KEPT) == LIVE:
                drop(draft, ordinal)


def resolve_changes(TypeDraft draft, bint checks_all_keys):
    """Fills the draft's `added` and `removed`, and passes their references on to other drafts."""
    cdef size_t i
    touch_orphans(draft)
    release_gil_if_long(count64(draft.journal))
    with nogil:
        for i in range(count64(draft.journal)):
            decide(draft, <uint32_t>as64(draft.journal)[i])
    if draft.key is not None:
        check_keys(draft, checks_all_keys)
    release_gil_if_long(count64(draft.journal))
    with nogil:
        sort_changes(draft)
        if refers_to_others(draft):
            count_references(draft, draft.added, 1)
            count_references(draft, draft.removed, -1)


def resolve_group(list drafts, checking_all_keys):
    """As `resolve_changes`, for types that refer to each other.

    Their records form no cycles, so counting references still works. But a count is final only
    once every change has been passed on. Only new records refer to new ones, so those come first.
    """
    cdef TypeDraft draft
    cdef size_t i
    cdef Buffer pending = Buffer()
    cdef Buffer in_group = Buffer(len((<TypeDraft>drafts[0]).data.by_name))
    for draft in drafts:
        in_group.data[draft.index.type.number] = True
        touch_orphans(draft)
    queue_journals(drafts, pending)
    pass_on(drafts[0], pending, in_group, 1)
    for draft in drafts:
        if draft.key is not None and draft not in checking_all_keys:
            mark_displaced(draft)
    queue_journals(drafts, pending)
    pass_on(drafts[0], pending, in_group, -1)
    for draft in drafts:
        for i in range(count64(draft.journal)):
            check_rules(draft, <uint32_t>as64(draft.journal)[i])
        if draft.key is not None:
            check_keys(draft, draft in checking_all_keys)
        sort_changes(draft)


def has_repeated_keys(TypeDraft draft):
    """Among the stored records, as Java allows."""
    return draft.key is not None and draft.prior_keys.has_repeats


def is_staying(TypeDraft draft, uint32_t ordinal):
    """Whether a record of a resolved type is in the next state."""
    return flags_of(draft, ordinal) & (LIVE | ADDED | GONE) in (LIVE, ADDED)


cdef int touch_orphans(TypeDraft draft) except -1:
    cdef size_t i
    if not draft.index.is_root:
        for i in range(count32(draft.index.orphans)):
            edit(draft, as32(draft.index.orphans)[i])
    return 0


cdef inline int decide(TypeDraft draft, uint32_t ordinal) except -1 nogil:
    check_rules(draft, ordinal)
    if flags_of(draft, ordinal) & LIVE:
        return 0 if is_needed(draft, ordinal) else remove(draft, ordinal)
    return add(draft, ordinal) if is_needed(draft, ordinal) else 0


cdef inline bint is_needed(TypeDraft draft, uint32_t ordinal) noexcept nogil:
    cdef Entry* entry = entry_of(draft.index, ordinal)
    if entry.referrers or not draft.index.is_root:
        return entry.referrers > 0
    return entry.flags & KEPT or entry.flags & (LIVE | DROPPED | DISPLACED) == LIVE


cdef inline int check_rules(TypeDraft draft, uint32_t ordinal) except -1 nogil:
    cdef Entry* entry = entry_of(draft.index, ordinal)
    if entry.referrers and entry.flags & DROPPED and not draft.is_strict:
        conflict(draft, "HELD_RECORDS_STAY", ordinal, ordinal)
    if not entry.referrers and entry.flags & KEPT and not draft.index.is_root:
        conflict(draft, "ONLY_ROOTS_STAND_ALONE", ordinal, ordinal)
    return 0


cdef int queue_journals(list drafts, Buffer pending) except -1:
    cdef TypeDraft draft
    cdef uint64_t number
    cdef size_t i
    for draft in drafts:
        number = draft.index.type.number
        for i in range(count64(draft.journal)):
            push64(pending, number << 32 | <uint32_t>as64(draft.journal)[i])
    return 0


cdef int pass_on(TypeDraft any_draft, Buffer pending, Buffer in_group, int step) except -1:
    """Adds the pending records that are needed, or with a step of -1 removes those that are not.

    What they refer to within the group becomes pending in turn.
    """
    cdef Buffer found = Buffer()
    cdef void* draft
    cdef uint32_t ordinal
    cdef Reference held
    cdef Py_ssize_t i
    release_gil_if_long(count64(pending))
    with nogil:
        while pending.size:
            pending.size -= 8
            draft = draft_of(any_draft, as64(pending)[count64(pending)] >> 32)
            ordinal = <uint32_t>as64(pending)[count64(pending)]
            if not change(<TypeDraft>draft, ordinal, step):
                continue
            for i in range(
                find_references((<TypeDraft>draft).layout, row_of(<TypeDraft>draft, ordinal), found)
            ):
                held = reference_at(found, i)
                edit(<TypeDraft>draft_of(any_draft, held.type), held.ordinal).referrers += step
                if in_group.data[held.type]:
                    push64(pending, <uint64_t>held.type << 32 | held.ordinal)
    return 0


cdef inline bint change(TypeDraft draft, uint32_t ordinal, int step) except -1 nogil:
    cdef uint32_t state = flags_of(draft, ordinal) & (LIVE | ADDED | GONE)
    if step > 0 and state == 0 and is_needed(draft, ordinal):
        add(draft, ordinal)
    elif step < 0 and state == LIVE and not is_needed(draft, ordinal):
        remove(draft, ordinal)
    else:
        return False
    return True


cdef int mark_displaced(TypeDraft draft) except -1:
    cdef Value[MAX_PATHS] key
    cdef Buffer older = Buffer()
    cdef size_t at, i
    for at in range(count32(draft.added)):
        draft.prior_keys.find_all(key, key_of(draft, as32(draft.added)[at], key), older)
        for i in range(count32(older)):
            edit(draft, as32(older)[i]).flags |= DISPLACED
    return 0


cdef inline void sort_changes(TypeDraft draft) noexcept nogil:
    sort_unique32(as32(draft.added), count32(draft.added))
    sort_unique32(as32(draft.removed), count32(draft.removed))


cdef inline int add(TypeDraft draft, uint32_t ordinal) except -1 nogil:
    entry_of(draft.index, ordinal).flags |= ADDED
    return push32(draft.added, ordinal)


cdef inline int remove(TypeDraft draft, uint32_t ordinal) except -1 nogil:
    edit(draft, ordinal).flags |= GONE
    return push32(draft.removed, ordinal)


cdef int check_keys(TypeDraft draft, bint checks_all) except -1:
    cdef Buffer suspects = draft.added
    cdef uint32_t ordinal
    if checks_all:
        suspects = Buffer.copy_of(draft.added)
        for ordinal in range(draft.index.limit):
            if flags_of(draft, ordinal) & (LIVE | GONE) == LIVE:
                push32(suspects, ordinal)
    cdef Buffer hashes = Buffer(8 * (count32(suspects) + AHEAD)), found = Buffer()
    cdef Value[MAX_PATHS] key
    cdef size_t i
    # With no stored record, or none that stays, there is nothing to displace.
    cdef bint may_displace = not checks_all and count32(draft.removed) < draft.prior_count
    release_gil_if_long(count32(suspects))
    with nogil:
        for i in range(count32(suspects)):
            as64(hashes)[i] = key_of(draft, as32(suspects)[i], key)
            if may_displace:
                draft.prior_keys.find_all(key, as64(hashes)[i], found)
                displace(draft, found, as32(suspects)[i])
    # Only a nested type needs the table afterwards.
    if draft.index.is_nested or count32(suspects) <= MOST_KEYS_IN_A_TABLE:
        return fill_added_keys(draft, suspects, hashes)
    return check_sorted_keys(draft, suspects, hashes)


cdef int fill_added_keys(TypeDraft draft, Buffer suspects, Buffer hashes) except -1:
    cdef Value[MAX_PATHS] key
    cdef uint32_t other
    cdef size_t i
    draft.added_keys = SlotTable(count32(suspects))
    release_gil_if_long(count32(suspects))
    with nogil:
        for i in range(count32(suspects)):
            prefetch_home(&draft.added_keys.slots, as64(hashes)[i + AHEAD] >> 32)
            other = with_key(draft, draft.added_keys, key, key_of(draft, as32(suspects)[i], key))
            if other != NOTHING:
                conflict(draft, "ONE_RECORD_A_KEY", as32(suspects)[i], other)
            draft.added_keys.add(as64(hashes)[i] >> 32, as32(suspects)[i])
    return 0


cdef int check_sorted_keys(TypeDraft draft, Buffer suspects, Buffer hashes) except -1:
    """Finds the same first repeat as a table would, but in place, and so also in a mapped file."""
    cdef Value[MAX_PATHS] key, other
    cdef uint64_t* entries = as64(hashes)  # A hash's top bits, and then a position in `suspects`.
    cdef uint64_t mask = MAX_ORDINALS - 1
    cdef size_t i, before, count = count32(suspects), repeat = count, original = 0
    with nogil:
        for i in range(count):
            entries[i] = entries[i] & ~mask | i
        sort_unique64(entries, count)
        for i in range(1, count):
            before = i
            while before and entries[i] & mask < repeat:
                before -= 1
                if entries[before] ^ entries[i] > mask:
                    break
                key_of(draft, as32(suspects)[entries[i] & mask], key)
                key_of(draft, as32(suspects)[entries[before] & mask], other)
                if same_values(key, other, draft.key.count):
                    repeat, original = entries[i] & mask, entries[before] & mask
    if repeat < count:
        conflict(draft, "ONE_RECORD_A_KEY", as32(suspects)[repeat], as32(suspects)[original])
    return 0


cdef inline int displace(TypeDraft draft, Buffer older, uint32_t newer) except -1 nogil:
    """A root that nothing holds gives way to a newer record with its key. Others do not."""
    cdef size_t i
    cdef Entry* entry
    for i in range(count32(older)):
        entry = entry_of(draft.index, as32(older)[i])
        if not entry.flags & GONE:
            if entry.referrers or entry.flags & KEPT:
                conflict(draft, "ONE_RECORD_A_KEY", newer, as32(older)[i])
            remove(draft, as32(older)[i])
    return 0


cdef bint refers_to_others(TypeDraft draft) noexcept nogil:
    cdef int field
    if draft.layout.kind != OBJECT:
        return True
    for field in range(draft.layout.value_count):
        if draft.layout.types[field] == REFERENCE:
            return True
    return False


cdef int count_references(TypeDraft draft, Buffer ordinals, int step) except -1 nogil:
    """Each count is changed only some references after it was prefetched."""
    cdef Reference[2 * AHEAD] waiting
    cdef Reference held
    cdef size_t at, count = 0
    cdef Py_ssize_t i
    cdef Row row
    for at in range(count32(ordinals)):
        row = row_of(draft, as32(ordinals)[at])
        for i in range(find_references(draft.layout, row, draft.scratch)):
            held = reference_at(draft.scratch, i)
            prefetch(entry_of((<TypeDraft>draft_of(draft, held.type)).index, held.ordinal))
            if count >= 2 * AHEAD:
                count_reference(draft, waiting[count % (2 * AHEAD)], step)
            waiting[count % (2 * AHEAD)] = held
            count += 1
    for at in range(count - min(count, <size_t>2 * AHEAD), count):
        count_reference(draft, waiting[at % (2 * AHEAD)], step)
    return 0


cdef inline int count_reference(TypeDraft draft, Reference held, int step) except -1 nogil:
    edit(<TypeDraft>draft_of(draft, held.type), held.ordinal).referrers += step
    return 0
