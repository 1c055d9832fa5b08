"""The end of a draft: which records are added and removed, and whether each key has one record.

A record stays while something refers to it. One of a root type also stays until it is dropped.
Types are settled holders first, so the counts of a type are final when its turn comes, and a record
that is removed and added again is no change.
"""

from libc.stdint cimport uint32_t

from corrie.engine.base.gil cimport will_loop
from corrie.engine.base.memory cimport Buffer, as32, as64, count32, count64, push32
from corrie.engine.base.slots cimport NOTHING, SlotTable, prefetch_home
from corrie.engine.base.sorting cimport sort_unique32
from corrie.engine.base.values cimport REFERENCE, Value
from corrie.engine.indexes.paths cimport MAX_PATHS
from corrie.engine.storage.block cimport Row
from corrie.engine.storage.layout cimport OBJECT
from corrie.engine.write.key_operations cimport conflict, drop, with_key
from corrie.engine.write.references cimport Reference, find_references, reference_at
from corrie.engine.write.type_draft cimport Sheet, edit, flags_of, key_of, row_of, sibling
from corrie.engine.write.type_index cimport ADDED, DROPPED, GONE, KEPT, LIVE, Entry, entry_of


cdef enum:
    AHEAD = 16


def drop_all_but_kept(Sheet sheet):
    """For a root type that was given whole."""
    cdef uint32_t ordinal
    will_loop(sheet.book.limit // 8)
    with nogil:
        for ordinal in range(sheet.book.limit):
            if flags_of(sheet, ordinal) & (LIVE | KEPT) == LIVE:
                drop(sheet, ordinal)


def settle(Sheet sheet, bint is_whole, bint has_new_key):
    """Fills the sheet's `added` and `removed`, and passes their references on to other sheets."""
    cdef size_t i
    if not sheet.book.is_root:
        for i in range(count32(sheet.book.orphans)):
            edit(sheet, as32(sheet.book.orphans)[i])
    will_loop(count64(sheet.journal))
    with nogil:
        for i in range(count64(sheet.journal)):
            decide(sheet, <uint32_t>as64(sheet.journal)[i])
    if sheet.key is not None:
        check_keys(sheet, has_new_key or (is_whole and sheet.prior_keys.has_repeats))
    will_loop(count64(sheet.journal))
    with nogil:
        sort_unique32(as32(sheet.added), count32(sheet.added))
        sort_unique32(as32(sheet.removed), count32(sheet.removed))
        if refers_to_others(sheet):
            count_references(sheet, sheet.added, 1)
            count_references(sheet, sheet.removed, -1)


def is_staying(Sheet sheet, uint32_t ordinal):
    """Whether a record of a settled type is in the next state."""
    return flags_of(sheet, ordinal) & (LIVE | ADDED | GONE) in (LIVE, ADDED)


cdef inline int decide(Sheet sheet, uint32_t ordinal) except -1 nogil:
    cdef Entry* entry = entry_of(sheet.book, ordinal)
    cdef bint stays = entry.holders > 0
    if stays and entry.flags & DROPPED and not sheet.is_strict:
        conflict(sheet, "HELD_RECORDS_STAY", ordinal, ordinal)
    if sheet.book.is_root:
        stays = stays or entry.flags & KEPT or entry.flags & (LIVE | DROPPED) == LIVE
    elif entry.flags & KEPT and not stays:
        conflict(sheet, "ONLY_ROOTS_STAND_ALONE", ordinal, ordinal)
    if entry.flags & LIVE:
        return 0 if stays else remove(sheet, ordinal)
    if stays:
        entry.flags |= ADDED
        push32(sheet.added, ordinal)
    return 0


cdef inline int remove(Sheet sheet, uint32_t ordinal) except -1 nogil:
    edit(sheet, ordinal).flags |= GONE
    return push32(sheet.removed, ordinal)


cdef int check_keys(Sheet sheet, bint checks_all) except -1:
    cdef Buffer suspects = sheet.added
    cdef uint32_t ordinal
    if checks_all:
        suspects = Buffer.copy_of(sheet.added)
        for ordinal in range(sheet.book.limit):
            if flags_of(sheet, ordinal) & (LIVE | GONE) == LIVE:
                push32(suspects, ordinal)
    cdef Buffer hashes = Buffer(8 * (count32(suspects) + AHEAD)), found = Buffer()
    cdef Value[MAX_PATHS] key
    cdef uint32_t other
    cdef size_t i
    sheet.added_keys = SlotTable(count32(suspects))
    will_loop(count32(suspects))
    with nogil:
        for i in range(count32(suspects)):
            as64(hashes)[i] = key_of(sheet, as32(suspects)[i], key)
            if not checks_all:
                sheet.prior_keys.find_all(key, as64(hashes)[i], found)
                displace(sheet, found, as32(suspects)[i])
        for i in range(count32(suspects)):
            prefetch_home(&sheet.added_keys.slots, as64(hashes)[i + AHEAD] >> 32)
            other = with_key(sheet, sheet.added_keys, key, key_of(sheet, as32(suspects)[i], key))
            if other != NOTHING:
                conflict(sheet, "ONE_RECORD_A_KEY", as32(suspects)[i], other)
            sheet.added_keys.add(as64(hashes)[i] >> 32, as32(suspects)[i])
    return 0


cdef inline int displace(Sheet sheet, Buffer older, uint32_t newer) except -1 nogil:
    """A root that nothing holds gives way to a newer record with its key. Others do not."""
    cdef size_t i
    cdef Entry* entry
    for i in range(count32(older)):
        entry = entry_of(sheet.book, as32(older)[i])
        if not entry.flags & GONE:
            if entry.holders or entry.flags & KEPT:
                conflict(sheet, "ONE_RECORD_A_KEY", newer, as32(older)[i])
            remove(sheet, as32(older)[i])
    return 0


cdef bint refers_to_others(Sheet sheet) noexcept nogil:
    cdef int field
    if sheet.layout.kind != OBJECT:
        return True
    for field in range(sheet.layout.value_count):
        if sheet.layout.types[field] == REFERENCE:
            return True
    return False


cdef int count_references(Sheet sheet, Buffer ordinals, int step) except -1 nogil:
    cdef size_t at
    cdef Py_ssize_t i
    cdef Reference held
    cdef Row row
    for at in range(count32(ordinals)):
        row = row_of(sheet, as32(ordinals)[at])
        for i in range(find_references(sheet.layout, row, sheet.scratch)):
            held = reference_at(sheet.scratch, i)
            edit(<Sheet>sibling(sheet, held.type), held.ordinal).holders += step
    return 0
