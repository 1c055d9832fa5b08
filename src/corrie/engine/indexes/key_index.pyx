"""The index on a primary key: for each segment, a flat hash table of its rows.

A slot holds a row and some bits of its key's hash, so a lookup costs two cache misses: the slot,
and the row. Data that Java wrote may repeat a key. One record is then served, and the others wait
in a sorted list beside the table, where any number of them stay cheap.
"""

cimport cython
from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcpy

from corrie.engine.base.bits cimport bit_length, ones
from corrie.engine.base.gil cimport release_gil_if_long
from corrie.engine.base.memory cimport Buffer, as32, as64, count32, count64, push32, push64
from corrie.engine.base.slots cimport NOTHING
from corrie.engine.base.sorting cimport first_not_below, sort_unique64
from corrie.engine.base.values cimport INT, LONG, Value, same_value
from corrie.engine.indexes.keys cimport KeyCodec
from corrie.engine.indexes.paths cimport MAX_PATHS, Path, Paths, follow, read_key
from corrie.engine.storage.block cimport Row, prefetch_row, read_value
from corrie.engine.storage.dataset cimport Dataset
from corrie.engine.storage.layout cimport OBJECT
from corrie.engine.storage.segment cimport Span, ordinal_at, row_at
from corrie.engine.storage.stack cimport TypeStack, is_current, locate, span_at

from corrie.engine.base.refusal import Refused
from corrie.engine.storage.index_parts import IndexSpec
from corrie.errors import SchemaError


cdef enum:
    RING = 32
    GLANCE = 4


@cython.final
@cython.no_gc
cdef class KeyIndex:
    def __init__(self, Dataset data, type_name, parts=None):
        cdef TypeStack stack = data.by_name[type_name]
        if stack.type.layout.kind != OBJECT or not stack.type.schema.key:
            raise SchemaError(f"{type_name} has no primary key")
        self.data, self.stack = data, data.stacks + stack.type.number
        self.paths = Paths.of_key(data.layouts, type_name, stack.type.schema.key)
        cdef const Path* path = self.paths.paths
        is_number = self.paths.count == path.length == 1 and path.field_type in (INT, LONG)
        self.number_field = path.steps[0].position if is_number else -1
        if parts is None:
            parts = data.indexes.parts(data, IndexSpec(type_name, build_part))
        self.parts = parts
        self.part_count = len(self.parts)
        self.pointers = Buffer(self.part_count * sizeof(void*))
        cdef int level
        for level in range(self.part_count):
            (<const void**>self.pointers.data)[level] = (<Buffer?>self.parts[level]).data
            self.has_repeats |= part_at(self, level).has_repeats

    cdef Hit find(self, const Value* key, uint64_t hash) noexcept nogil:
        """The record that is served for a key. Its row is NULL if there is none."""
        cdef Search search
        cdef int level
        cdef uint32_t row
        for level in range(self.part_count):
            start_search(&search, self, level, hash)
            row = next_match(&search, self, key)
            if row != NOTHING:
                return Hit(row_at(search.span, row), ordinal_at(search.span, row))
        return Hit(Row(NULL, 0), NOTHING)

    cdef Row find_single(self, Value key) noexcept nogil:
        """The same for a key of one value, in far fewer steps."""
        cdef uint64_t hash = hash_key(&key, 1)
        cdef const Path* path = self.paths.paths
        cdef const KeyPart* part
        cdef const Span* span
        cdef uint32_t at, entry, row
        cdef int level
        if self.has_repeats:
            return self.find(&key, hash).row
        for level in range(self.part_count):
            part, span = part_at(self, level), span_at(self.stack, level)
            at = first_slot(part, hash)
            while slots_of(part)[at]:
                entry = slots_of(part)[at]
                row = (entry & part.row_mask) - 1
                if (
                    has_mark(part, entry, hash)
                    and (not self.stack.depth or is_current(self.stack, span, row))
                    and same_value(follow(self.data.stacks, row_at(span, row), path), key)
                ):
                    return row_at(span, row)
                at = next_slot(part, at)
        return Row(NULL, 0)

    cdef int find_all(self, const Value* key, uint64_t hash, Buffer ordinals) except -1 nogil:
        """Fills `ordinals` with those of every record that has the key."""
        cdef Search search
        cdef int level
        cdef uint32_t row
        ordinals.size = 0
        for level in range(self.part_count):
            start_search(&search, self, level, hash)
            row = next_match(&search, self, key)
            while row != NOTHING:
                push32(ordinals, ordinal_at(search.span, row))
                if not self.has_repeats:
                    return 0
                row = next_match(&search, self, key)
        return 0

    def ordinals_of(self, KeyCodec codec, keys):
        """Of every record that has one of the keys."""
        cdef Buffer found = Buffer(), some = Buffer()
        cdef Value[MAX_PATHS] values
        for key in keys:
            try:
                _owner = codec.encode(key, values)
            except Refused:
                continue
            self.find_all(values, hash_key(values, self.paths.count), some)
            for ordinal in as32(some)[:count32(some)]:
                push32(found, ordinal)
        return found

    def partition(self, Buffer ordinals):
        """Of these live ordinals, those that are served, and those that repeat another's key."""
        cdef Buffer served = Buffer(), hidden = Buffer()
        cdef Value[MAX_PATHS] key
        cdef uint32_t ordinal
        cdef size_t i
        release_gil_if_long(count32(ordinals))
        with nogil:
            for i in range(count32(ordinals)):
                ordinal = as32(ordinals)[i]
                read_key(self.data.stacks, locate(self.stack, ordinal), self.paths, key)
                if self.find(key, hash_key(key, self.paths.count)).ordinal == ordinal:
                    push32(served, ordinal)
                else:
                    push32(hidden, ordinal)
        return served, hidden


cdef struct Search:
    const KeyPart* part
    const Span* span
    uint64_t hash
    uint32_t slot    # NOTHING once the table is exhausted
    uint32_t spill


cdef inline void start_search(
    Search* search, KeyIndex index, int level, uint64_t hash
) noexcept nogil:
    search.part, search.span = part_at(index, level), span_at(index.stack, level)
    search.hash, search.slot = hash, first_slot(search.part, hash)


cdef inline uint32_t next_match(Search* search, KeyIndex index, const Value* key) noexcept nogil:
    cdef const KeyPart* part = search.part
    cdef uint32_t entry, row
    cdef uint64_t upper = search.hash >> 32
    while search.slot != NOTHING:
        entry = slots_of(part)[search.slot]
        if entry == 0:
            search.slot = NOTHING
            search.spill = first_not_below(spill_of(part), part.spill_count, upper << 32)
            break
        search.slot = next_slot(part, search.slot)
        if has_mark(part, entry, search.hash):
            row = (entry & part.row_mask) - 1
            if is_match(index, search.span, row, key):
                return row
    while search.spill < part.spill_count and spill_of(part)[search.spill] >> 32 == upper:
        row = <uint32_t>spill_of(part)[search.spill]
        search.spill += 1
        if is_match(index, search.span, row, key):
            return row
    return NOTHING


cdef inline bint is_match(
    KeyIndex index, const Span* span, uint32_t row, const Value* key
) noexcept nogil:
    cdef Row found = row_at(span, row)
    cdef int i
    if index.stack.depth and not is_current(index.stack, span, row):
        return False
    for i in range(index.paths.count):
        if not same_value(follow(index.data.stacks, found, index.paths.paths + i), key[i]):
            return False
    return True


cdef inline uint32_t next_slot(const KeyPart* part, uint32_t slot) noexcept nogil:
    return slot + 1 if slot + 1 < part.slot_count else 0


cdef inline bint has_mark(const KeyPart* part, uint32_t entry, uint64_t hash) noexcept nogil:
    return (entry ^ <uint32_t>hash) & ~part.row_mask == 0


cdef inline const uint64_t* spill_of(const KeyPart* part) noexcept nogil:
    return <const uint64_t*>(slots_of(part) + part.slot_count)


def build_part(Dataset data, type_name, int level):
    # The parts below are built already. A layer's keys are sought in them, to notice repeats.
    spec, lower = IndexSpec(type_name, build_part), data.by_name[type_name].segments[:level]
    cdef KeyIndex below = KeyIndex(data, type_name, [data.indexes.built[spec, s] for s in lower])
    cdef const Span* span = span_at(below.stack, level)
    # An even count keeps the spilled rows aligned. Layers are mostly missed, so they are emptier.
    cdef uint32_t slot_count = (<uint64_t>span.row_count * (6 if level else 3) // 4 + 1) * 2
    cdef Buffer spill = Buffer()
    cdef Buffer buffer = Buffer.scattered(sizeof(KeyPart) + 4 * <size_t>slot_count)
    cdef KeyPart* part = <KeyPart*>buffer.data
    part[0] = KeyPart(slot_count, ones(bit_length(span.row_count)), 0, False)
    release_gil_if_long(span.row_count)
    with nogil:
        fill(part, below, span, spill)
        part.spill_count = sort_unique64(as64(spill), count64(spill))
    cdef size_t table_bytes = buffer.size
    buffer.grow(table_bytes + spill.size)
    memcpy(buffer.data + table_bytes, spill.data, spill.size)
    return buffer


cdef int fill(KeyPart* part, KeyIndex below, const Span* span, Buffer spill) except -1 nogil:
    """Rows wait in a ring while their slots are fetched from memory."""
    cdef uint64_t[RING] hashes
    cdef uint32_t[RING] rows
    cdef uint32_t row, at, count = 0
    cdef int level
    # A dead row does no harm in a layer's part, if reading its key follows no reference.
    cdef bint takes_all = span.ordinals != NULL and below.number_field >= 0
    takes_all |= span == span_at(below.stack, below.stack.depth) and not span.populated
    for row in range(span.row_count):
        if row + 2 * RING < span.row_count:
            prefetch_row(row_at(span, row + 2 * RING))
        if not (takes_all or is_current(below.stack, span, row)):
            continue
        at = count % RING
        if count >= RING:
            add(part, below, span, rows[at], hashes[at], spill)
        hashes[at], rows[at] = hash_of_row(below, row_at(span, row)), row
        prefetch_slot(part, hashes[at])
        for level in range(below.part_count):
            prefetch_slot(part_at(below, level), hashes[at])
        count += 1
    for at in range(count - min(count, <uint32_t>RING), count):
        add(part, below, span, rows[at % RING], hashes[at % RING], spill)
    return 0


cdef inline int add(
    KeyPart* part, KeyIndex below, const Span* span, uint32_t row, uint64_t hash, Buffer spill
) except -1 nogil:
    cdef int level
    for level in range(below.part_count):
        if may_have(below, level, hash):
            part.has_repeats |= has_key_of(below, level, row_at(span, row), hash)
    if not insert(part, below, span, row, hash):
        part.has_repeats = True
        push64(spill, hash >> 32 << 32 | row)
    return 0


cdef inline bint may_have(KeyIndex index, int level, uint64_t hash) noexcept nogil:
    """Whether a current row of a part has the key's mark. It reads no row."""
    cdef const KeyPart* part = part_at(index, level)
    cdef const uint32_t* slots = slots_of(part)
    cdef uint32_t entry, at = first_slot(part, hash)
    cdef bint has_gap = False, is_marked = False
    # Nearly every search in a layer ends within a few slots, and these take no branch to test.
    if at + GLANCE <= part.slot_count:
        for entry in (slots + at)[:GLANCE]:
            has_gap |= entry == 0
            is_marked |= has_mark(part, entry, hash)
        if has_gap > is_marked:
            return False
    while slots[at]:
        if has_mark(part, slots[at], hash):
            # A spilled row has the mark of one in the table, which may have died before it.
            if part.spill_count or is_current(
                index.stack, span_at(index.stack, level), (slots[at] & part.row_mask) - 1
            ):
                return True
        at = next_slot(part, at)
    return False


cdef bint has_key_of(KeyIndex index, int level, Row row, uint64_t hash) noexcept nogil:
    cdef Value[MAX_PATHS] key
    cdef Search search
    read_key(index.data.stacks, row, index.paths, key)
    start_search(&search, index, level, hash)
    return next_match(&search, index, key) != NOTHING


cdef inline uint64_t hash_of_row(KeyIndex index, Row row) noexcept nogil:
    cdef Value[MAX_PATHS] key
    if index.number_field >= 0:
        key[0] = Value(read_value(row, index.number_field).bits, NULL)
        return hash_key(key, 1)
    read_key(index.data.stacks, row, index.paths, key)
    return hash_key(key, index.paths.count)


cdef inline bint insert(
    KeyPart* part, KeyIndex index, const Span* span, uint32_t row, uint64_t hash
) noexcept nogil:
    """Fails if the table has the row's key already."""
    cdef Value[MAX_PATHS] key
    cdef uint32_t* slots = slots_of(part)
    cdef uint32_t at = first_slot(part, hash)
    while slots[at]:
        if has_mark(part, slots[at], hash):
            read_key(index.data.stacks, row_at(span, row), index.paths, key)
            if is_match(index, span, (slots[at] & part.row_mask) - 1, key):
                return False
        at = next_slot(part, at)
    slots[at] = <uint32_t>hash & ~part.row_mask | row + 1
    return True
