"""The end of a draft: which records are added and removed, and whether each key has one record.

A record stays while something refers to it. One of a root type also stays until it is dropped.
A type is resolved after all those that refer to it, so its reference counts are final by then, and
a record that is removed and added again is no change.
"""

from libc.stdint cimport uint32_t

from corrie.engine.base.gil cimport release_gil_if_long
from corrie.engine.base.memory cimport Buffer, as32, as64, count32, count64, push32
from corrie.engine.base.slots cimport NOTHING, SlotTable, prefetch_home
from corrie.engine.base.sorting cimport sort_unique32
from corrie.engine.base.values cimport REFERENCE, Value
from corrie.engine.indexes.paths cimport MAX_PATHS
from corrie.engine.storage.block cimport Row
from corrie.engine.storage.layout cimport OBJECT
from corrie.engine.write.key_operations cimport conflict, drop, with_key
from corrie.engine.write.references cimport Reference, find_references, reference_at
from corrie.engine.write.type_draft cimport TypeDraft, draft_of, edit, flags_of, key_of, row_of
from corrie.engine.write.type_index cimport ADDED, DROPPED, GONE, KEPT, LIVE, Entry, entry_of


cdef enum:
    AHEAD = 16


def drop_all_but_kept(TypeDraft draft):
    """For a root type that was given whole."""
    cdef uint32_t ordinal
    release_gil_if_long(draft.index.limit // 8)
    with nogil:
        for ordinal in range(draft.index.limit):
            if flags_of(draft, ordinal) & (LIVE | KEPT) == LIVE:
                drop(draft, ordinal)


def resolve_changes(TypeDraft draft, bint is_whole, bint has_new_key):
    """Fills the draft's `added` and `removed`, and passes their references on to other drafts."""
    cdef size_t i
    if not draft.index.is_root:
        for i in range(count32(draft.index.orphans)):
            edit(draft, as32(draft.index.orphans)[i])
    release_gil_if_long(count64(draft.journal))
    with nogil:
        for i in range(count64(draft.journal)):
            decide(draft, <uint32_t>as64(draft.journal)[i])
    if draft.key is not None:
        check_keys(draft, has_new_key or (is_whole and draft.prior_keys.has_repeats))
    release_gil_if_long(count64(draft.journal))
    with nogil:
        sort_unique32(as32(draft.added), count32(draft.added))
        sort_unique32(as32(draft.removed), count32(draft.removed))
        if refers_to_others(draft):
            count_references(draft, draft.added, 1)
            count_references(draft, draft.removed, -1)


def is_staying(TypeDraft draft, uint32_t ordinal):
    """Whether a record of a resolved type is in the next state."""
    return flags_of(draft, ordinal) & (LIVE | ADDED | GONE) in (LIVE, ADDED)


cdef inline int decide(TypeDraft draft, uint32_t ordinal) except -1 nogil:
    cdef Entry* entry = entry_of(draft.index, ordinal)
    cdef bint stays = entry.referrers > 0
    if stays and entry.flags & DROPPED and not draft.is_strict:
        conflict(draft, "HELD_RECORDS_STAY", ordinal, ordinal)
    if draft.index.is_root:
        stays = stays or entry.flags & KEPT or entry.flags & (LIVE | DROPPED) == LIVE
    elif entry.flags & KEPT and not stays:
        conflict(draft, "ONLY_ROOTS_STAND_ALONE", ordinal, ordinal)
    if entry.flags & LIVE:
        return 0 if stays else remove(draft, ordinal)
    if stays:
        entry.flags |= ADDED
        push32(draft.added, ordinal)
    return 0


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
    cdef uint32_t other
    cdef size_t i
    draft.added_keys = SlotTable(count32(suspects))
    release_gil_if_long(count32(suspects))
    with nogil:
        for i in range(count32(suspects)):
            as64(hashes)[i] = key_of(draft, as32(suspects)[i], key)
            if not checks_all:
                draft.prior_keys.find_all(key, as64(hashes)[i], found)
                displace(draft, found, as32(suspects)[i])
        for i in range(count32(suspects)):
            prefetch_home(&draft.added_keys.slots, as64(hashes)[i + AHEAD] >> 32)
            other = with_key(draft, draft.added_keys, key, key_of(draft, as32(suspects)[i], key))
            if other != NOTHING:
                conflict(draft, "ONE_RECORD_A_KEY", as32(suspects)[i], other)
            draft.added_keys.add(as64(hashes)[i] >> 32, as32(suspects)[i])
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
    cdef size_t at
    cdef Py_ssize_t i
    cdef Reference held
    cdef Row row
    for at in range(count32(ordinals)):
        row = row_of(draft, as32(ordinals)[at])
        for i in range(find_references(draft.layout, row, draft.scratch)):
            held = reference_at(draft.scratch, i)
            edit(<TypeDraft>draft_of(draft, held.type), held.ordinal).referrers += step
    return 0
