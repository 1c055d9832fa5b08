"""Passing a replacement up: a record cannot change, so all that hold it are replaced in turn.

Each sheet notes the successor of every record that is replaced. The draft goes through the types
leaves first, so a holder is rewritten once, however many of its members changed.
"""

from libc.stdint cimport uint32_t

from corrie.engine.base.gil cimport will_loop
from corrie.engine.base.memory cimport Buffer, as32, as64, count32, count64, push32
from corrie.engine.base.slots cimport NOTHING, SlotTable, get
from corrie.engine.base.sorting cimport first_not_below
from corrie.engine.base.values cimport NULL_BITS, REFERENCE, Value
from corrie.engine.indexes.paths cimport MAX_PATHS
from corrie.engine.storage.block cimport read_value, unpack
from corrie.engine.storage.layout cimport OBJECT
from corrie.engine.write.input_batch cimport add_row, put_value, staged
from corrie.engine.write.interning cimport intern_stage
from corrie.engine.write.key_operations cimport drop, keep, with_key
from corrie.engine.write.references cimport find_references, reference_at
from corrie.engine.write.type_draft cimport Sheet, flags_of, key_of, row_of, sibling
from corrie.engine.write.type_index cimport ADDED, DROPPED, GONE, KEPT, LIVE, SEEN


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
    cdef size_t row
    cdef Py_ssize_t i
    will_loop(sheet.segment.span.row_count)
    with nogil:
        for row in range(sheet.segment.span.row_count):
            ordinal = sheet.segment.span.ordinals[row]
            for i in range(find_references(sheet.layout, row_of(sheet, ordinal), found)):
                if reference_at(found, i).type == held_type:
                    if is_among(held, reference_at(found, i).ordinal):
                        push32(holders, ordinal)
                        break
    return holders


def rewrite(Sheet sheet, Buffer ordinals, bint as_copies=False):
    """Replaces each record by one that holds its members' successors, or by a plain copy."""
    cdef size_t i
    will_loop(count32(ordinals))
    with nogil:
        for i in range(count32(ordinals)):
            stage_with_successors(sheet, as32(ordinals)[i], add_row(sheet.stage))
        intern_stage(sheet, False, as_copies)
        for i in range(count32(ordinals)):
            pass_on(sheet, as32(ordinals)[i], as32(sheet.stage.ordinals)[i])
        sheet.stage.clear()


def given_by_key(Sheet sheet, Buffer held, list held_by_type):
    """The new records that the input asks for, in a table for `with_key` if the type has a key.

    Those were put, or are among `held`, which ascends; one that `put_if_absent` passed over is
    neither. What they refer to is added to `held_by_type`, so holders must come first.
    """
    cdef SlotTable table = SlotTable()
    cdef Buffer found = Buffer()
    cdef Value[MAX_PATHS] key
    cdef uint32_t ordinal
    cdef size_t row
    cdef Py_ssize_t i
    for row in range(sheet.segment.span.row_count):
        ordinal = sheet.segment.span.ordinals[row]
        if not (flags_of(sheet, ordinal) & KEPT or is_among(held, ordinal)):
            continue
        if sheet.key is not None:
            table.add(key_of(sheet, ordinal, key) >> 32, ordinal)
        for i in range(find_references(sheet.layout, row_of(sheet, ordinal), found)):
            push32(held_by_type[reference_at(found, i).type], reference_at(found, i).ordinal)
    return table


def stays_null(Sheet sheet, int field):
    """Whether a stored record of a settled type was not given again, and stays with null there."""
    cdef Value[MAX_PATHS] key
    cdef uint32_t ordinal, last
    for ordinal in range(sheet.book.limit):
        if flags_of(sheet, ordinal) & (LIVE | KEPT) == LIVE:
            if sheet.claims.count:
                if with_key(sheet, sheet.claims, key, key_of(sheet, ordinal, key)) != NOTHING:
                    continue
            last = successor(sheet, ordinal)
            if flags_of(sheet, last) & (LIVE | ADDED | GONE) in (LIVE, ADDED):
                if read_value(row_of(sheet, last), field).bits == NULL_BITS:
                    return True
    return False


def renew(Sheet sheet, Buffer stored, size_t start, Buffer added_fields, SlotTable given):
    """Replaces the records from `stored[start]` on, one for each row of defaults on the stage.

    Where the input has a record with the same key, the added fields come from that instead, so
    that the two are one record if they differ in nothing else.
    """
    cdef const uint32_t* ordinals = as32(stored) + start
    cdef Buffer rivals = Buffer(4 * sheet.stage.count)
    cdef Value[MAX_PATHS] key
    cdef uint32_t i, new
    will_loop(sheet.stage.count)
    with nogil:
        for i in range(sheet.stage.count):
            as32(rivals)[i] = NOTHING
            if given.count:
                as32(rivals)[i] = with_key(sheet, given, key, key_of(sheet, ordinals[i], key))
            stage_renewed(sheet, ordinals[i], staged(sheet.stage, i), added_fields, as32(rivals)[i])
        intern_stage(sheet, False, False)
        for i in range(sheet.stage.count):
            new = as32(sheet.stage.ordinals)[i]
            # A record that the input changes in other ways too is left to the rules for keys.
            if as32(rivals)[i] == NOTHING or successor(sheet, as32(rivals)[i]) == new:
                pass_on(sheet, ordinals[i], new)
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


cdef inline bint is_among(Buffer ascending, uint32_t ordinal) noexcept nogil:
    cdef size_t at = first_not_below(as32(ascending), count32(ascending), ordinal)
    return at < count32(ascending) and as32(ascending)[at] == ordinal


cdef int stage_renewed(
    Sheet sheet, uint32_t ordinal, Value* row, Buffer added_fields, uint32_t rival
) except -1 nogil:
    cdef uint32_t field
    cdef size_t i
    cdef void* target
    for i in range(count32(added_fields)):
        field = as32(added_fields)[i]
        if rival != NOTHING:
            put_value(sheet.stage, row + field, read_value(row_of(sheet, rival), field))
        if sheet.layout.types[field] == REFERENCE and row[field].bits != NULL_BITS:
            target = sibling(sheet, sheet.layout.targets[field])
            if rival == NOTHING:
                row[field].bits = as32((<Sheet>target).stage.ordinals)[row[field].bits]
            row[field].bits = successor(<Sheet>target, row[field].bits)
    return stage_with_successors(sheet, ordinal, row)


cdef int stage_with_successors(Sheet sheet, uint32_t ordinal, Value* row) except -1 nogil:
    """Where the record has null, `row` stays as it is."""
    cdef Value* values = <Value*>sheet.values.data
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
        return put_value(sheet.stage, row, values[0])
    for i in range(<size_t>sheet.layout.value_count):
        if values[i].bits == NULL_BITS:
            continue
        if sheet.layout.types[i] == REFERENCE:
            values[i].bits = successor(<Sheet>sibling(sheet, targets[i]), values[i].bits)
        put_value(sheet.stage, row + i, values[i])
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
