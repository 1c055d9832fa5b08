"""Interning: each staged record gets the ordinal of its equal, or a new one if it has none.

A lookup misses the cache up to three times, for the slot, the row and the row's text. So a batch
goes through each step together, and prefetches for the next. The exception is a type that contains
itself, whose rows go one by one, each after those that it holds.
"""

cimport cython
from cpython.pythread cimport (
    WAIT_LOCK, PyThread_acquire_lock, PyThread_allocate_lock, PyThread_free_lock,
    PyThread_release_lock, PyThread_type_lock,
)
from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memset

from corrie.engine.base.bits cimport prefetch
from corrie.engine.base.gil cimport release_gil_if_long
from corrie.engine.base.memory cimport Buffer, as32, count32, count64, extend, pointers_to, push32
from corrie.engine.base.slots cimport NOTHING, Slots, home, prefetch_home, probe
from corrie.engine.base.values cimport NULL_BITS, REFERENCE, Value, same_value
from corrie.engine.storage.block cimport Row, order_members, prefetch_row, read_value, unpack
from corrie.engine.storage.layout cimport LIST, MAP, OBJECT, Layout
from corrie.engine.storage.segment cimport REMOVED
from corrie.engine.write.contents cimport content_hash, same_content
from corrie.engine.write.input_batch cimport InputBatch, staged, with_pointer
from corrie.engine.write.key_operations cimport put_record
from corrie.engine.write.type_draft cimport TypeDraft, draft_of, edit, flags_of, row_of
from corrie.engine.write.type_index cimport LIVE, SEEN

from corrie.engine.write.input_batch import STORED_REFERENCE
from corrie.errors import DataError

cdef uint64_t stored_reference = STORED_REFERENCE


cdef enum:
    BATCH = 32


cdef struct Lookups:
    uint32_t count
    Value* values[BATCH]
    uint32_t hashes[BATCH]
    uint32_t ordinals[BATCH]  # NOTHING if no equal record was found


def flush(list drafts):
    """Takes in all that is staged. `drafts` are in order, as `schema.order` gives it."""
    cdef Buffer pointers = pointers_to(drafts)
    release_gil_if_long(sum([(<TypeDraft>it).batch.count for it in drafts]))
    with nogil:
        flush_all(pointers)


@cython.final
cdef class SharedFlush:
    """A flush that one thread runs, while another stages the next batch and then helps.

    They signal without the GIL, since a thread that stages objects never lets go of it.
    """

    cdef list drafts
    cdef Buffer leaves, others
    cdef PyThread_type_lock leaves_lock  # held until the leaves are done
    cdef volatile bint is_done

    def __cinit__(self, list leaves, list others):
        """The leaves refer to no type, and the others are in order."""
        self.drafts = leaves + others
        self.leaves, self.others = pointers_to(leaves), pointers_to(others)
        self.leaves_lock = PyThread_allocate_lock()
        if self.leaves_lock == NULL:
            raise MemoryError()
        PyThread_acquire_lock(self.leaves_lock, WAIT_LOCK)

    def __dealloc__(self):
        if self.leaves_lock != NULL:
            PyThread_free_lock(self.leaves_lock)

    def run(self):
        with nogil:
            try:
                try:
                    flush_all(self.leaves)
                finally:
                    PyThread_release_lock(self.leaves_lock)
                flush_all(self.others)
            finally:
                self.is_done = True

    def look_ahead(self):
        """Looks up the leaves of the next batch, for as long as `run` is busy with the others."""
        cdef Buffer copies = Buffer()
        cdef size_t i
        with nogil:
            PyThread_acquire_lock(self.leaves_lock, WAIT_LOCK)
            PyThread_release_lock(self.leaves_lock)
            for i in range(count64(self.leaves)):
                while not self.is_done:
                    if not look_up_staged(<TypeDraft>(<void**>self.leaves.data)[i], copies):
                        break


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


cdef int flush_all(Buffer pointers) except -1 nogil:
    cdef void** drafts = <void**>pointers.data
    cdef size_t i
    for i in range(count64(pointers)):
        if (<TypeDraft>drafts[i]).index.is_recursive:
            pad_ordinals((<TypeDraft>drafts[i]).batch)
    for i in range(count64(pointers)):
        if (<TypeDraft>drafts[i]).index.is_recursive:
            intern_nested_batch(<TypeDraft>drafts[i])
        else:
            intern_batch(<TypeDraft>drafts[i], True, False)
        put_given(<TypeDraft>drafts[i])
        (<TypeDraft>drafts[i]).batch.clear()
    return 0


cdef int look_up_staged(TypeDraft leaf, Buffer copies) except -1 nogil:
    """Looks up a few more of the rows that the draft has yet to take, and returns how many.

    It writes only their ordinals. So other threads may read the records, and rows may be added.
    """
    cdef size_t i, field, width = leaf.layout.value_count
    cdef uint32_t start = count32(leaf.index.batch.ordinals)
    cdef const Value* row
    cdef Lookups lookups
    lookups.count = min(<uint32_t>BATCH, leaf.index.batch.count - start)
    copies.reserve(BATCH * width * sizeof(Value))
    for i in range(lookups.count):
        row = staged(leaf.index.batch, start + i)
        lookups.values[i] = <Value*>copies.data + i * width
        for field in range(width):
            lookups.values[i][field] = with_pointer(leaf.index.batch, row[field])
    look_up(leaf, &lookups)
    for i in range(lookups.count):
        push32(leaf.index.batch.ordinals, lookups.ordinals[i])
    return lookups.count


cdef int intern_batch(TypeDraft draft, bint is_input, bint as_copies) except -1 nogil:
    """Fills the batch's ordinals. References are staged positions in input, and else ordinals."""
    cdef Lookups lookups
    cdef uint32_t[BATCH] positions
    cdef uint32_t i, ordinal, position = 0
    if not is_input:
        draft.batch.ordinals.size = 0
    cdef uint32_t* ordinals = pad_ordinals(draft.batch)
    while position < draft.batch.count:
        lookups.count = 0
        while position < draft.batch.count and lookups.count < BATCH:
            positions[lookups.count] = position
            lookups.count += ordinals[position] == NOTHING
            position += 1
        for i in range(lookups.count):
            lookups.values[i] = staged(draft.batch, positions[i])
            complete(draft, lookups.values[i], is_input)
        look_up(draft, &lookups)
        for i in range(lookups.count):
            ordinal = NOTHING if as_copies else lookups.ordinals[i]
            if ordinal == NOTHING and not as_copies:
                ordinal = find(draft, lookups.values[i], lookups.hashes[i])
            if ordinal == NOTHING:
                ordinal = draft.append(lookups.values[i], lookups.hashes[i])
            ordinals[positions[i]] = ordinal
    if is_input and notes_what_it_sees(draft):
        for position in range(draft.batch.count):
            edit(draft, ordinals[position]).flags |= SEEN
    return 0


cdef int look_up(TypeDraft draft, Lookups* lookups) except -1 nogil:
    """Tries only the first candidate of each, so `find` has the last word on those not found."""
    cdef Row[BATCH] rows
    cdef const Slots* slots = &draft.index.contents.slots
    cdef uint32_t i, at
    for i in range(lookups.count):
        lookups.hashes[i] = content_hash(lookups.values[i], draft.layout.value_count)
        prefetch_home(slots, lookups.hashes[i])
    for i in range(lookups.count):
        at = home(slots, lookups.hashes[i])
        lookups.ordinals[i] = probe(slots, lookups.hashes[i], &at)
        if lookups.ordinals[i] != NOTHING:
            rows[i] = row_of(draft, lookups.ordinals[i])
            prefetch_row(rows[i])
    for i in range(lookups.count):
        if lookups.ordinals[i] != NOTHING:
            prefetch_runs(rows[i])
    for i in range(lookups.count):
        if lookups.ordinals[i] != NOTHING:
            if not is_equal(draft, lookups.values[i], lookups.ordinals[i], rows[i]):
                lookups.ordinals[i] = NOTHING
    return 0


cdef uint32_t* pad_ordinals(InputBatch batch) except NULL nogil:
    """Gives NOTHING to each row that has no ordinal yet."""
    cdef size_t size = 4 * <size_t>batch.count - batch.ordinals.size
    memset(extend(batch.ordinals, size), 0xff, size)
    return as32(batch.ordinals)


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
            values[field] = with_pointer(draft.batch, values[field])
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


cdef inline void prefetch_runs(Row row) noexcept nogil:
    cdef int field
    cdef Value value
    if row.packed.kind == OBJECT:
        for field in range(row.packed.column_count):
            if row.packed.columns[field].run != NULL:
                value = read_value(row, field)
                if value.data != NULL:
                    prefetch(value.data)
                    prefetch(value.data + max(value.bits, <uint64_t>16) - 1)


cdef inline uint32_t find(TypeDraft draft, const Value* values, uint32_t hash) except REMOVED nogil:
    """The ordinal of the equal record, or NOTHING. So errors need another number that is free."""
    cdef const Slots* slots = &draft.index.contents.slots
    cdef uint32_t at = home(slots, hash), ordinal = probe(slots, hash, &at)
    while ordinal != NOTHING and not is_equal(draft, values, ordinal, row_of(draft, ordinal)):
        ordinal = probe(slots, hash, &at)
    return ordinal


cdef inline bint is_equal(
    TypeDraft draft, const Value* values, uint32_t ordinal, Row row
) except -1 nogil:
    cdef Value members
    cdef int field
    if draft.is_renewed and flags_of(draft, ordinal) & LIVE:
        return False
    if row.packed.kind != OBJECT:
        unpack(row, &members, draft.scratch)
        return same_value(values[0], members)
    for field in range(row.packed.column_count):
        if not same_content(values[field], read_value(row, field)):
            return False
    return True
