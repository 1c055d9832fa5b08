"""Interning: each staged record gets the ordinal of its equal, or a new one if it has none.

A lookup misses the cache up to three times, for the slot, the row and the row's text. So a batch
goes through each step together, and prefetches for the next. The exception is a type that contains
itself, whose rows go one by one, each after those that it holds.
"""

from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memset

from corrie.engine.base.bits cimport prefetch
from corrie.engine.base.gil cimport release_gil_if_long
from corrie.engine.base.memory cimport Buffer, as32, count32, extend, push32
from corrie.engine.base.slots cimport NOTHING, Slots, home, prefetch_home, probe
from corrie.engine.base.values cimport NULL_BITS, REFERENCE, Value, same_values
from corrie.engine.storage.block cimport Row, order_members, prefetch_row, read_value, unpack
from corrie.engine.storage.layout cimport LIST, MAP, OBJECT, Layout
from corrie.engine.storage.segment cimport REMOVED
from corrie.engine.write.input_batch cimport staged
from corrie.engine.write.key_operations cimport put_record
from corrie.engine.write.type_draft cimport TypeDraft, draft_of, edit, flags_of, row_of
from corrie.engine.write.type_index cimport LIVE, SEEN, content_hash

from corrie.engine.write.input_batch import STORED_REFERENCE
from corrie.errors import DataError

cdef uint64_t stored_reference = STORED_REFERENCE


cdef enum:
    BATCH = 32


def flush(list drafts):
    """Takes in all that is staged. `drafts` are in order, as `schema.order` gives it."""
    cdef Buffer pointers = Buffer(len(drafts) * sizeof(void*))
    cdef void** ordered = <void**>pointers.data
    cdef size_t i, count = len(drafts), work = 0
    for i in range(count):
        ordered[i] = <void*><TypeDraft?>drafts[i]
        work += (<TypeDraft>ordered[i]).batch.count
    release_gil_if_long(work)
    with nogil:
        for i in range(count):
            if (<TypeDraft>ordered[i]).index.is_recursive:
                forget_ordinals(<TypeDraft>ordered[i])
        for i in range(count):
            if (<TypeDraft>ordered[i]).index.is_recursive:
                intern_nested_batch(<TypeDraft>ordered[i])
            else:
                intern_batch(<TypeDraft>ordered[i], True, False)
            put_given(<TypeDraft>ordered[i])
            (<TypeDraft>ordered[i]).batch.clear()


def find_duplicates(TypeDraft draft, Buffer ordinals):
    """For each of these records that has an equal under another ordinal: its own, and that one."""
    cdef int width = draft.layout.value_count
    cdef Buffer pairs = Buffer(), values = Buffer(width * sizeof(Value)), members = Buffer()
    cdef uint32_t first
    cdef size_t i
    release_gil_if_long(count32(ordinals))
    with nogil:
        for i in range(count32(ordinals)):
            unpack(row_of(draft, as32(ordinals)[i]), <Value*>values.data, members)
            first = find(draft, <Value*>values.data, content_hash(<Value*>values.data, width))
            if first != as32(ordinals)[i]:
                push32(pairs, as32(ordinals)[i])
                push32(pairs, first)
    return pairs


def check_rewritten_maps(TypeDraft draft):
    """Two keys of a map may have become one. That matters only if the map stays."""
    cdef Value map
    cdef size_t i
    if draft.layout.kind == MAP and draft.replaced.size:
        for i in range(count32(draft.added)):
            unpack(row_of(draft, as32(draft.added)[i]), &map, draft.scratch)
            check_map(draft, &map)


cdef int intern_batch(TypeDraft draft, bint is_input, bint as_copies) except -1 nogil:
    """Fills the batch's ordinals. References are staged positions in input, and else ordinals."""
    cdef uint32_t[BATCH] hashes
    cdef Row[BATCH] rows
    cdef const Slots* slots = &draft.index.contents.slots
    cdef uint32_t i, size, start = 0
    cdef bint marks_seen = is_input and notes_what_it_sees(draft)
    draft.batch.ordinals.size = 0
    cdef uint32_t* ordinals = <uint32_t*>extend(draft.batch.ordinals, 4 * draft.batch.count)
    while start < draft.batch.count:
        size = min(<uint32_t>BATCH, draft.batch.count - start)
        for i in range(size):
            complete(draft, staged(draft.batch, start + i), is_input)
            hashes[i] = content_hash(staged(draft.batch, start + i), draft.layout.value_count)
            prefetch_home(slots, hashes[i])
        for i in range(size):
            rows[i] = first_candidate(draft, slots, hashes[i])
        for i in range(size):
            prefetch_runs(rows[i])
        for i in range(size):
            ordinals[start + i] = NOTHING if as_copies else find(
                draft, staged(draft.batch, start + i), hashes[i]
            )
            if ordinals[start + i] == NOTHING:
                ordinals[start + i] = draft.append(staged(draft.batch, start + i), hashes[i])
            if marks_seen:
                edit(draft, ordinals[start + i]).flags |= SEEN
        start += size
    return 0


cdef int forget_ordinals(TypeDraft draft) except -1 nogil:
    draft.batch.ordinals.size = 0
    memset(extend(draft.batch.ordinals, 4 * draft.batch.count), 0xff, 4 * draft.batch.count)
    return 0


cdef int intern_nested_batch(TypeDraft draft) except -1 nogil:
    cdef uint32_t position
    for position in range(draft.batch.count):
        intern_nested(draft, position)
    return 0


cdef int intern_nested(TypeDraft draft, uint64_t position) except -1 nogil:
    """Interns a staged row unless that is done. `nesting` has bounded the depth."""
    if not draft.index.is_recursive or as32(draft.batch.ordinals)[position] != NOTHING:
        return 0
    cdef const Layout* layout = draft.layout
    cdef Value* values = staged(draft.batch, position)
    cdef const uint32_t* members
    cdef size_t i
    if layout.kind == OBJECT:
        for i in range(<size_t>layout.value_count):
            if layout.types[i] == REFERENCE and values[i].bits < stored_reference:
                intern_nested(<TypeDraft>draft_of(draft, layout.targets[i]), values[i].bits)
    else:
        members = <const uint32_t*>(draft.batch.runs.data + <size_t>values.data - 1)
        for i in range(values.bits // 4):
            intern_nested(<TypeDraft>draft_of(draft, layout.targets[i % layout.arity]), members[i])
    complete(draft, values, True)
    cdef uint32_t hash = content_hash(values, layout.value_count)
    cdef uint32_t ordinal = find(draft, values, hash)
    if ordinal == NOTHING:
        ordinal = draft.append(values, hash)
    if notes_what_it_sees(draft):
        edit(draft, ordinal).flags |= SEEN
    as32(draft.batch.ordinals)[position] = ordinal
    return 0


cdef inline bint notes_what_it_sees(TypeDraft draft) noexcept nogil:
    # Only such a type can be given both by itself and inside others.
    cdef bint is_shared = draft.index.is_root and draft.index.is_nested and draft.key is not None
    return is_shared and draft.is_strict


cdef int put_given(TypeDraft draft) except -1 nogil:
    cdef size_t i
    cdef uint32_t given
    for i in range(count32(draft.batch.given)):
        given = as32(draft.batch.given)[i]
        put_record(draft, as32(draft.batch.ordinals)[given >> 1], given & 1)
    return 0


cdef inline int complete(TypeDraft draft, Value* values, bint is_input) except -1 nogil:
    """Turns offsets into pointers and positions into ordinals, and puts members in order."""
    cdef const Layout* layout = draft.layout
    cdef int field
    for field in range(layout.value_count):
        if values[field].data != NULL:
            values[field].data = draft.batch.runs.data + <size_t>values[field].data - 1
        elif is_input and layout.types[field] == REFERENCE and values[field].bits != NULL_BITS:
            if values[field].bits >= stored_reference:
                values[field].bits -= stored_reference
            else:
                values[field].bits = ordinals_of(draft, layout.targets[field])[values[field].bits]
    if layout.kind == OBJECT:
        return 0
    cdef uint32_t* members = <uint32_t*>values.data
    cdef size_t i, count = values.bits // 4
    if is_input:
        for i in range(count):
            members[i] = ordinals_of(draft, layout.targets[i & (layout.arity - 1)])[members[i]]
    if layout.kind != LIST:
        count = order_members(layout.kind, members, count)
        values.bits = 4 * count
    if layout.kind == MAP and is_input:
        check_map(draft, values)
    return 0


cdef inline int check_map(TypeDraft draft, const Value* map) except -1 nogil:
    cdef const uint32_t* members = <const uint32_t*>map.data
    cdef size_t i
    for i in range(2, map.bits // 4, 2):
        if members[i] == members[i - 2]:
            raise_repeated_key(draft)
    return 0


cdef int raise_repeated_key(TypeDraft draft) except -1 with gil:
    name = draft.index.type.schema.name
    raise DataError(f"a {name} has two different values for one key; give each key once")


cdef inline const uint32_t* ordinals_of(TypeDraft draft, int type) noexcept nogil:
    return as32((<TypeDraft>draft_of(draft, type)).batch.ordinals)


cdef inline Row first_candidate(TypeDraft draft, const Slots* slots, uint32_t hash) noexcept nogil:
    cdef uint32_t at = home(slots, hash), ordinal = probe(slots, hash, &at)
    if ordinal == NOTHING:
        return Row(NULL, 0)
    cdef Row row = row_of(draft, ordinal)
    prefetch_row(row)
    return row


cdef inline void prefetch_runs(Row row) noexcept nogil:
    cdef int field
    cdef Value value
    if row.packed != NULL and row.packed.kind == OBJECT:
        for field in range(row.packed.column_count):
            if row.packed.columns[field].run != NULL:
                value = read_value(row, field)
                if value.data != NULL:
                    prefetch(value.data)
                    prefetch(value.data + value.bits)


cdef inline uint32_t find(TypeDraft draft, const Value* values, uint32_t hash) except REMOVED nogil:
    """The ordinal of the equal record, or NOTHING. So errors need another number that is free."""
    cdef const Slots* slots = &draft.index.contents.slots
    cdef uint32_t at = home(slots, hash), ordinal = probe(slots, hash, &at)
    while ordinal != NOTHING:
        unpack(row_of(draft, ordinal), <Value*>draft.values.data, draft.scratch)
        if same_values(values, <Value*>draft.values.data, draft.layout.value_count):
            if not (draft.is_renewed and flags_of(draft, ordinal) & LIVE):
                break
        ordinal = probe(slots, hash, &at)
    return ordinal
