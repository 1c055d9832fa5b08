"""The percentile sketch: how many values fell in each bin.

A bin is the sign, the exponent and the top six mantissa bits of a double, so it needs no logarithm
and is the same on every platform. One more bit says whether the rest of the mantissa is zero: such
a value, as every integer up to 128 is, comes back exactly, and any other as its bin's midpoint,
within 0.79%. The counts are a small hash table, so an outlier costs one entry.
"""

cimport cython
from libc.stdint cimport int64_t, uint32_t, uint64_t

from corrie.engine.base.bits cimport bit_length
from corrie.engine.base.memory cimport Buffer, as64
from corrie.engine.base.sorting cimport sort_unique64
from corrie.stream.core.accumulator cimport (
    Accumulator, Block, Heap, Reader, allocate, read_varint, write_varint,
)
from corrie.stream.core.cells cimport NONE, REAL, Cell, make, real_cell, real_of, wide

cdef enum:
    ZERO_BIN = 1 << 18
    REST_BITS = 46
    COUNT_BITS = 45
    WHOLE = 1_000_000_000

ARGUMENT_PER_PERCENT = WHOLE // 100

cdef uint64_t COUNT_MASK = (1ULL << COUNT_BITS) - 1


cdef struct Sketch:
    uint64_t start  # Of the entries, each `bin << COUNT_BITS | count`, or 0 if free.
    uint32_t used
    uint32_t capacity


cdef inline uint64_t bin_of(Cell value) noexcept nogil:
    value.real = real_of(value)
    cdef uint64_t bits = <uint64_t>value.integer << 1 >> 1
    cdef uint64_t distance = (bits >> REST_BITS) << 1 | (bits << (64 - REST_BITS) != 0)
    return ZERO_BIN - distance if value.integer < 0 else ZERO_BIN + distance


cdef inline double value_of(uint64_t bin) noexcept nogil:
    cdef uint64_t distance = bin - ZERO_BIN if bin >= ZERO_BIN else ZERO_BIN - bin
    cdef Cell value = make(REAL, distance << (REST_BITS - 1))
    return value.real if bin >= ZERO_BIN else -value.real


cdef inline uint64_t* entries_of(Sketch* sketch, Heap heap) noexcept nogil:
    return <uint64_t*>(heap.bytes.data + sketch.start)


cdef inline void place(Sketch* sketch, uint64_t* entries, uint64_t entry) noexcept nogil:
    cdef uint64_t bin = entry >> COUNT_BITS
    cdef uint64_t at = <uint64_t><uint32_t>(bin * 0x9e3779b1U) * sketch.capacity >> 32
    while entries[at] and entries[at] >> COUNT_BITS != bin:
        at = (at + 1) & (sketch.capacity - 1)
    sketch.used += entries[at] == 0
    entries[at] = entry + (entries[at] & COUNT_MASK)


cdef int grow(Sketch* sketch, Heap heap, size_t bins) except -1 nogil:
    cdef Sketch old = sketch[0]
    cdef size_t i, capacity = <size_t>1 << max(3, bit_length(bins * 4 // 3))
    sketch.start = allocate(heap, 8 * capacity)
    sketch.used, sketch.capacity = 0, capacity
    for i in range(old.capacity):
        if entries_of(&old, heap)[i]:
            place(sketch, entries_of(sketch, heap), entries_of(&old, heap)[i])
    return 0


cdef inline int add(Sketch* sketch, Heap heap, uint64_t entry) except -1 nogil:
    if 4 * sketch.used >= 3 * sketch.capacity:
        grow(sketch, heap, 2 * sketch.used if sketch.used < 32 else sketch.used + 1)
    place(sketch, entries_of(sketch, heap), entry)
    return 0


cdef uint64_t* in_order(Sketch* sketch, Heap heap) except NULL nogil:
    heap.scratch.reserve(8 * (sketch.capacity + 1))
    cdef uint64_t* found = as64(heap.scratch)
    cdef uint64_t* entries = entries_of(sketch, heap)
    cdef size_t i, count = 0
    for i in range(sketch.capacity):
        found[count] = entries[i]
        count += entries[i] != 0
    sort_unique64(found, count)
    return found


@cython.final
cdef class Percentiles(Accumulator):
    """Finishes as the percentile that the argument gives, in billionths."""

    def __init__(self):
        self.size = sizeof(Sketch)

    cdef int fold(self, const Block* block, Heap heap) except -1 nogil:
        cdef size_t i
        cdef Cell value
        for i in range(block.count):
            value = block.values[block.positions[i]]
            if value.kind != NONE:
                add(<Sketch*>(block.rows[i] + self.offset), heap, bin_of(value) << COUNT_BITS | 1)
        return 0

    cdef int merge(self, void* state, Heap heap, void* other, Heap other_heap) except -1 nogil:
        cdef Sketch* more = <Sketch*>other
        cdef uint64_t* entries = entries_of(more, other_heap)
        cdef size_t i
        if 4 * more.used > 3 * (<Sketch*>state).capacity:
            grow(<Sketch*>state, heap, more.used)
        for i in range(more.capacity):
            if entries[i]:
                add(<Sketch*>state, heap, entries[i])
        return 0

    cdef int write(self, void* state, Heap heap, Buffer out) except -1 nogil:
        cdef uint64_t* entries = in_order(<Sketch*>state, heap)
        cdef uint64_t previous = 0
        cdef size_t i
        for i in range((<Sketch*>state).used):
            write_varint(out, (entries[i] >> COUNT_BITS) - previous)
            write_varint(out, entries[i] & COUNT_MASK)
            previous = entries[i] >> COUNT_BITS
        return 0

    cdef int read(self, void* state, Heap heap, Reader* reader) except -1 nogil:
        cdef uint64_t count, bin = 0
        while reader.at < reader.end and not reader.failed:
            bin += read_varint(reader)
            count = read_varint(reader)
            reader.failed |= bin >= 2 * ZERO_BIN or not 0 < count <= COUNT_MASK
            if not reader.failed:
                add(<Sketch*>state, heap, bin << COUNT_BITS | count)
        return 0

    cdef int finish(self, void* state, Heap heap, int64_t argument, Cell* out) except -1 nogil:
        cdef uint64_t* entries = in_order(<Sketch*>state, heap)
        cdef int64_t total = 0
        cdef size_t i
        for i in range((<Sketch*>state).used):
            total += entries[i] & COUNT_MASK
        cdef int64_t rank = <int64_t>((<wide>total * argument + WHOLE - 1) // WHOLE)
        out[0] = make(NONE, 0)
        for i in range((<Sketch*>state).used):
            rank -= entries[i] & COUNT_MASK
            if rank <= 0:
                out[0] = real_cell(value_of(entries[i] >> COUNT_BITS))
                break
        return 0
