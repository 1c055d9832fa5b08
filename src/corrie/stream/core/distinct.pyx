"""The distinct sketch: a set of 32-bit hashes up to 768 values, and HyperLogLog from there on.

The hash is part of the stored form, and never changes. The estimator is that of Otmar Ertl, "New
cardinality estimation algorithms for HyperLogLog sketches" (2017), which needs no bias tables.
"""

cimport cython
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memset

from corrie.engine.base.bits cimport bit_length, load_word
from corrie.engine.base.memory cimport Buffer, as32
from corrie.engine.base.sorting cimport sort_unique32
from corrie.stream.core.accumulator cimport (
    Accumulator, Block, Heap, Reader, allocate, read_bytes, write_bytes,
)
from corrie.stream.core.cells cimport (
    BOOL, INT, NONE, REAL, TEXT, Cell, fits_integer, last_word, make,
)

cdef enum:
    MOST_EXACT = 768
    REGISTERS = 4096
    RANK_BITS = 20
    DENSE = MOST_EXACT + 1


cdef struct Sketch:
    uint64_t start  # Of a hash table in which 0 is free, or of the registers.
    uint32_t used   # DENSE once there are registers.
    uint32_t capacity


cdef inline uint64_t scramble(uint64_t word) noexcept nogil:
    # The output function of SplitMix64.
    word = (word ^ word >> 30) * 0xbf58476d1ce4e5b9ULL
    word = (word ^ word >> 27) * 0x94d049bb133111ebULL
    return word ^ word >> 31


cdef inline uint32_t hash_of(Cell value) noexcept nogil:
    cdef size_t i
    if value.kind == BOOL:
        value.kind = INT
    elif value.kind == REAL and fits_integer(value.real) and <int64_t>value.real == value.real:
        value = make(INT, <int64_t>value.real)
    cdef uint64_t hash = 0x9e3779b97f4a7c15ULL * (value.kind + 8 * <uint64_t>value.size)
    if value.kind != TEXT:
        hash = scramble(hash + <uint64_t>value.integer)
    else:
        for i in range(<size_t>value.size // 8):
            hash = scramble(hash + load_word(value.text + 8 * i))
        hash = scramble(hash + (last_word(value.text, value.size) if value.size & 7 else 0))
    return max(hash >> 32, 1ULL)


cdef inline uint32_t* hashes_of(Sketch* sketch, Heap heap) noexcept nogil:
    return <uint32_t*>(heap.bytes.data + sketch.start)


cdef inline void place(Sketch* sketch, Heap heap, uint32_t hash) noexcept nogil:
    cdef uint8_t* register
    cdef uint32_t* hashes = hashes_of(sketch, heap)
    cdef uint32_t at = hash & (sketch.capacity - 1)
    if sketch.capacity == 0:
        register = heap.bytes.data + sketch.start + (hash >> RANK_BITS)
        register[0] = max(register[0], RANK_BITS + 1 - bit_length(hash & ((1 << RANK_BITS) - 1)))
        return
    while hashes[at] and hashes[at] != hash:
        at = (at + 1) & (sketch.capacity - 1)
    sketch.used += hashes[at] == 0
    hashes[at] = hash


cdef int grow(Sketch* sketch, Heap heap, size_t values) except -1 nogil:
    cdef Sketch old = sketch[0]
    cdef size_t i
    if values > MOST_EXACT:
        sketch.used, sketch.capacity = DENSE, 0
    else:
        sketch.used, sketch.capacity = 0, max(16, 1 << bit_length(values * 3 // 2))
    sketch.start = allocate(heap, 4 * sketch.capacity if sketch.capacity else REGISTERS)
    for i in range(old.capacity):
        if hashes_of(&old, heap)[i]:
            place(sketch, heap, hashes_of(&old, heap)[i])
    return 0


cdef inline int add(Sketch* sketch, Heap heap, uint32_t hash) except -1 nogil:
    if sketch.used != DENSE and 4 * sketch.used >= 3 * sketch.capacity:
        grow(sketch, heap, min(2 * sketch.used, MOST_EXACT))
    place(sketch, heap, hash)
    if sketch.used == DENSE and sketch.capacity:
        grow(sketch, heap, DENSE)
    return 0


cdef double estimate(const uint8_t* registers) noexcept nogil:
    cdef uint32_t[RANK_BITS + 2] counts
    cdef int i
    memset(&counts[0], 0, sizeof(counts))
    for i in range(REGISTERS):
        counts[min(registers[i], RANK_BITS + 1)] += 1
    cdef double z = REGISTERS * tau(1 - counts[RANK_BITS + 1] / <double>REGISTERS)
    for i in range(RANK_BITS, 0, -1):
        z = (z + counts[i]) / 2
    z += REGISTERS * sigma(counts[0] / <double>REGISTERS)
    # The factor is 1 / (2 ln 2), and the bound is the number of hashes that there are.
    return min(0.7213475204444817 * REGISTERS * REGISTERS / z, 4294967296.0)


cdef double sigma(double x) noexcept nogil:
    cdef double before = -1, weight = 1, total = x
    if x == 1:
        return INFINITY
    while total != before:
        x, before = x * x, total
        total += x * weight
        weight *= 2
    return total


cdef double tau(double x) noexcept nogil:
    cdef double before = -1, weight = 1, total = 1 - x
    while total != before and x > 0:
        x, before, weight = sqrt(x), total, weight / 2
        total -= (1 - x) * (1 - x) * weight
    return total / 3 if x > 0 else 0


@cython.final
cdef class Distinct(Accumulator):
    def __init__(self):
        self.size = sizeof(Sketch)

    cdef int fold(self, const Block* block, Heap heap) except -1 nogil:
        cdef size_t i
        cdef Cell value
        for i in range(block.count):
            value = block.values[block.positions[i]]
            if value.kind != NONE:
                add(<Sketch*>(block.rows[i] + self.offset), heap, hash_of(value))
        return 0

    cdef int merge(self, void* state, Heap heap, void* other, Heap other_heap) except -1 nogil:
        cdef Sketch* sketch = <Sketch*>state
        cdef Sketch* more = <Sketch*>other
        cdef uint32_t* hashes = hashes_of(more, other_heap)
        cdef uint8_t* registers
        cdef size_t i
        if sketch.used != DENSE and (more.used == DENSE or 4 * more.used > 3 * sketch.capacity):
            grow(sketch, heap, more.used)
        if more.used == DENSE:
            registers = heap.bytes.data + sketch.start
            for i in range(<size_t>REGISTERS):
                registers[i] = max(registers[i], (<uint8_t*>hashes)[i])
        for i in range(more.capacity):
            if hashes[i]:
                add(sketch, heap, hashes[i])
        return 0

    cdef int write(self, void* state, Heap heap, Buffer out) except -1 nogil:
        cdef Sketch* sketch = <Sketch*>state
        cdef uint32_t* hashes = hashes_of(sketch, heap)
        cdef size_t i, count = 0
        if sketch.used == DENSE:
            return write_bytes(out, hashes, REGISTERS)
        heap.scratch.reserve(4 * (sketch.capacity + 1))
        cdef uint32_t* found = as32(heap.scratch)
        for i in range(sketch.capacity):
            found[count] = hashes[i]
            count += hashes[i] != 0
        return write_bytes(out, found, 4 * sort_unique32(found, count))

    cdef int read(self, void* state, Heap heap, Reader* reader) except -1 nogil:
        cdef Sketch* sketch = <Sketch*>state
        cdef uint32_t hash = 0
        if reader.at < reader.end:
            grow(sketch, heap, (reader.end - reader.at) // 4)
        if sketch.used == DENSE:
            read_bytes(reader, heap.bytes.data + sketch.start, REGISTERS)
            return 0
        while reader.at < reader.end:
            read_bytes(reader, &hash, 4)
            add(sketch, heap, max(hash, 1))
        return 0

    cdef int finish(self, void* state, Heap heap, int64_t argument, Cell* out) except -1 nogil:
        cdef Sketch* sketch = <Sketch*>state
        out[0] = make(INT, sketch.used)
        if sketch.used == DENSE:
            out.integer = max(<int64_t>(estimate(heap.bytes.data + sketch.start) + 0.5), DENSE)
        return 0
