"""Passing a replacement up: a record cannot change, so all that hold it are replaced in turn.

Each sheet notes the successor of every record that is replaced. The draft goes through the types
leaves first, so a holder is rewritten once, however many of its members changed.
"""

from libc.stdint cimport uint32_t

from corrie.engine.base.gil cimport will_loop
from corrie.engine.base.memory cimport Buffer, as32, as64, count32, count64, push32
from corrie.engine.base.slots cimport NOTHING, get
from corrie.engine.base.sorting cimport first_not_below
from corrie.engine.base.values cimport NULL_BITS, REFERENCE, Value
from corrie.engine.drafts.book cimport DROPPED, KEPT, LIVE, SEEN
from corrie.engine.drafts.claims cimport drop, keep, with_key
from corrie.engine.drafts.interning cimport intern_stage
from corrie.engine.drafts.references cimport find_references, reference_at
from corrie.engine.drafts.sheet cimport Sheet, flags_of, key_of, row_of, sibling
from corrie.engine.drafts.stage cimport add_row, put_value
from corrie.engine.indexes.paths cimport MAX_PATHS
from corrie.engine.storage.block cimport unpack
from corrie.engine.storage.layout cimport OBJECT


def superseded(Sheet sheet):
    """Pairs of a record that others may hold, and the one that was put in its place."""
    cdef Value[MAX_PATHS] key
    cdef uint32_t ordinal, winner
    cdef size_t i
    pairs = []
    if sheet.key is None or not sheet.book.is_nested or not sheet.claims.count:
        return pairs
    for i in range(count64(sheet.journal)):
        ordinal = <uint32_t>as64(sheet.journal)[i]
        # One that a strict draft has seen in its input is a second record for the key, and fails.
        if flags_of(sheet, ordinal) & (DROPPED | SEEN) == DROPPED:
            winner = with_key(sheet, sheet.claims, key, key_of(sheet, ordinal, key))
            if winner != NOTHING and flags_of(sheet, winner) & KEPT:
                pairs.append((ordinal, winner))
    return pairs


def supersede(Sheet sheet, pairs):
    """Comes after `rewrite`, as the record that was put may itself have been rewritten."""
    cdef uint32_t ordinal, winner
    for ordinal, winner in pairs:
        winner = successor(sheet, winner)
        if not flags_of(sheet, ordinal) & KEPT:
            note_successor(sheet, ordinal, winner)


def unite(Sheet sheet, Buffer twins):
    """Comes after `rewrite`, which has already made one record of twins that it replaced."""
    cdef size_t i
    for i in range(0, count32(twins), 2):
        if successor(sheet, as32(twins)[i]) == as32(twins)[i]:
            pass_on(sheet, as32(twins)[i], successor(sheet, as32(twins)[i + 1]))


def drafted_holders(Sheet sheet, int held_type, Buffer held):
    """The sheet's new records that refer to any of `held`, a list of ordinals that ascends."""
    cdef Buffer holders = Buffer(), found = Buffer()
    cdef uint32_t ordinal
    cdef size_t row, at
    cdef Py_ssize_t i
    will_loop(sheet.segment.span.row_count)
    with nogil:
        for row in range(sheet.segment.span.row_count):
            ordinal = sheet.segment.span.ordinals[row]
            for i in range(find_references(sheet.layout, row_of(sheet, ordinal), found)):
                if reference_at(found, i).type == held_type:
                    at = first_not_below(as32(held), count32(held), reference_at(found, i).ordinal)
                    if at < count32(held) and as32(held)[at] == reference_at(found, i).ordinal:
                        push32(holders, ordinal)
                        break
    return holders


def rewrite(Sheet sheet, Buffer ordinals, bint as_copies=False):
    """Replaces each record by one that holds its members' successors, or by a plain copy."""
    cdef size_t i
    will_loop(count32(ordinals))
    with nogil:
        for i in range(count32(ordinals)):
            stage_with_successors(sheet, as32(ordinals)[i])
        intern_stage(sheet, False, as_copies)
        for i in range(count32(ordinals)):
            pass_on(sheet, as32(ordinals)[i], as32(sheet.stage.ordinals)[i])
        sheet.stage.clear()


def movable(Sheet sheet, size_t live_count, size_t most):
    """Up to `most` of the highest records, of those that would have a hole to move down into."""
    cdef Buffer ordinals = Buffer()
    cdef uint32_t ordinal = sheet.book.limit
    while ordinal > live_count and count32(ordinals) < most:
        ordinal -= 1
        if flags_of(sheet, ordinal) & LIVE:
            push32(ordinals, ordinal)
    return ordinals


cdef int stage_with_successors(Sheet sheet, uint32_t ordinal) except -1 nogil:
    cdef Value* values = <Value*>sheet.values.data
    cdef Value* staged = add_row(sheet.stage)
    cdef const int* targets = sheet.layout.targets
    cdef uint32_t* members
    cdef int target
    cdef size_t i
    unpack(row_of(sheet, ordinal), values, sheet.scratch)
    if sheet.layout.kind != OBJECT:
        members = <uint32_t*>values.data
        for i in range(values.bits // 4):
            target = targets[i % sheet.layout.arity]
            members[i] = successor(<Sheet>sibling(sheet, target), members[i])
        return put_value(sheet.stage, staged, values[0])
    for i in range(<size_t>sheet.layout.value_count):
        if sheet.layout.types[i] == REFERENCE and values[i].bits != NULL_BITS:
            values[i].bits = successor(<Sheet>sibling(sheet, targets[i]), values[i].bits)
        put_value(sheet.stage, staged + i, values[i])
    return 0


cdef int pass_on(Sheet sheet, uint32_t old, uint32_t new) except -1 nogil:
    cdef uint32_t flags = flags_of(sheet, old)
    if flags & KEPT or (sheet.book.is_root and flags & (LIVE | DROPPED) == LIVE):
        keep(sheet, new)
    elif flags & DROPPED and not flags_of(sheet, new) & (KEPT | LIVE):
        drop(sheet, new)
    drop(sheet, old)
    return note_successor(sheet, old, new)


cdef int note_successor(Sheet sheet, uint32_t old, uint32_t new) except -1 nogil:
    if old != new:
        push32(sheet.replaced, old)
        sheet.successors.put(old, new)
    return 0


cdef uint32_t successor(Sheet sheet, uint32_t ordinal) noexcept nogil:
    while get(&sheet.successors.slots, ordinal) != NOTHING:
        ordinal = get(&sheet.successors.slots, ordinal)
    return ordinal
