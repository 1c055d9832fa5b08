"""The accumulators that estimate: distinct counts and percentiles.

`Distinct` is a set of 32-bit hashes up to 768 values, and a HyperLogLog from there on. The hash is
part of the stored form, and never changes. The estimator is that of Otmar Ertl, "New cardinality
estimation algorithms for HyperLogLog sketches" (2017), which needs no bias tables.

`Percentiles` counts the values in each bin. A bin is the sign, the exponent and the top six
mantissa bits of a double, so it needs no logarithm and is the same on every platform. One more bit
says whether the rest of the mantissa is zero. Such a value, like every integer up to 128, comes
back exactly, and any other comes back as its bin's midpoint, within 0.79%. The counts are in a
small hash table, so an outlier costs one entry.
"""

cimport cython
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport UINT64_MAX, int64_t, uint32_t, uint64_t, uint8_t
from libc.string cimport memset

from corrie.engine.base.bits cimport bit_length, load_word
from corrie.engine.base.memory cimport Buffer, as32, as64
from corrie.engine.base.sorting cimport sort_unique32, sort_unique64
from corrie.stream.kernels.accumulators cimport (
    Accumulator, EventBlock, Heap, Reader, allocate, read_bytes, read_varint, take_bytes,
    weight_at, write_bytes, write_varint,
)
from corrie.stream.kernels.cells cimport (
    BOOL, INT, NONE, REAL, TEXT, Cell, fits_integer, last_word, make, real_cell, real_of, wide,
)

cdef enum:
    MOST_EXACT = 768
    REGISTERS = 4096
    RANK_BITS = 20
    DENSE = MOST_EXACT + 1


cdef struct DistinctSketch:
    uint64_t start  # The heap offset of the registers, or of a hash table where 0 is free.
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


cdef inline uint32_t* hashes_of(DistinctSketch* sketch, Heap heap) noexcept nogil:
    return <uint32_t*>(heap.bytes.data + sketch.start)


cdef inline void place_hash(DistinctSketch* sketch, Heap heap, uint32_t hash) noexcept nogil:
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


cdef int grow_distinct(DistinctSketch* sketch, Heap heap, size_t values) except -1 nogil:
    cdef DistinctSketch old = sketch[0]
    cdef size_t i
    if values > MOST_EXACT:
        sketch.used, sketch.capacity = DENSE, 0
    else:
        sketch.used, sketch.capacity = 0, max(16, 1 << bit_length(values * 3 // 2))
    sketch.start = allocate(heap, 4 * sketch.capacity if sketch.capacity else REGISTERS)
    for i in range(old.capacity):
        if hashes_of(&old, heap)[i]:
            place_hash(sketch, heap, hashes_of(&old, heap)[i])
    return 0


cdef inline int add_hash(DistinctSketch* sketch, Heap heap, uint32_t hash) except -1 nogil:
    if sketch.used != DENSE and 4 * sketch.used >= 3 * sketch.capacity:
        grow_distinct(sketch, heap, min(2 * sketch.used, MOST_EXACT))
    place_hash(sketch, heap, hash)
    if sketch.used == DENSE and sketch.capacity:
        grow_distinct(sketch, heap, DENSE)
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
        self.size = sizeof(DistinctSketch)

    cdef int fold(self, const EventBlock* block, Heap heap) except -1 nogil:
        cdef size_t i
        cdef Cell value
        for i in range(block.count):
            value = block.values[block.positions[i]]
            if value.kind != NONE:
                add_hash(<DistinctSketch*>(block.rows[i] + self.offset), heap, hash_of(value))
        return 0

    cdef int merge(self, void* state, Heap heap, void* other, Heap other_heap) except -1 nogil:
        cdef DistinctSketch* sketch = <DistinctSketch*>state
        cdef DistinctSketch* more = <DistinctSketch*>other
        cdef uint32_t* hashes = hashes_of(more, other_heap)
        cdef uint8_t* registers
        cdef size_t i
        if sketch.used != DENSE and (more.used == DENSE or 4 * more.used > 3 * sketch.capacity):
            grow_distinct(sketch, heap, more.used)
        if more.used == DENSE:
            registers = heap.bytes.data + sketch.start
            for i in range(<size_t>REGISTERS):
                registers[i] = max(registers[i], (<uint8_t*>hashes)[i])
        for i in range(more.capacity):
            if hashes[i]:
                add_hash(sketch, heap, hashes[i])
        return 0

    cdef int write(self, void* state, Heap heap, Buffer out) except -1 nogil:
        cdef DistinctSketch* sketch = <DistinctSketch*>state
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
        cdef DistinctSketch* sketch = <DistinctSketch*>state
        cdef uint32_t hash = 0
        cdef size_t i, values = (reader.end - reader.at) // 4
        cdef const uint8_t* stored
        cdef uint8_t* registers
        if sketch.used != DENSE and (values > MOST_EXACT or 4 * values > 3 * sketch.capacity):
            grow_distinct(sketch, heap, values)
        if values > MOST_EXACT:
            stored, registers = take_bytes(reader, REGISTERS), heap.bytes.data + sketch.start
            for i in range(<size_t>REGISTERS if stored != NULL else 0):
                registers[i] = max(registers[i], stored[i])
            return 0
        while reader.at < reader.end:
            read_bytes(reader, &hash, 4)
            add_hash(sketch, heap, max(hash, 1))
        return 0

    cdef int finish(self, void* state, Heap heap, int64_t argument, Cell* out) except -1 nogil:
        cdef DistinctSketch* sketch = <DistinctSketch*>state
        out[0] = make(INT, sketch.used)
        if sketch.used == DENSE:
            out.integer = max(<int64_t>(estimate(heap.bytes.data + sketch.start) + 0.5), DENSE)
        return 0


cdef enum:
    ZERO_BIN = 1 << 18
    REST_BITS = 46
    COUNT_BITS = 45
    WEIGHT_BITS = 8
    NEAR_BINS = 4096  # So many span a factor of 2**32.
    NEAR_WORDS = 64
    WHOLE = 1_000_000_000

ARGUMENT_PER_PERCENT = WHOLE // 100

cdef uint64_t COUNT_MASK = (1ULL << COUNT_BITS) - 1


cdef struct BinCounts:
    uint64_t start  # Heap offset of the entries, each `bin << COUNT_BITS | count`, or 0 if free.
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


cdef inline uint64_t* entries_of(BinCounts* sketch, Heap heap) noexcept nogil:
    return <uint64_t*>(heap.bytes.data + sketch.start)


cdef inline void place_bin(BinCounts* sketch, uint64_t* entries, uint64_t entry) noexcept nogil:
    cdef uint64_t bin = entry >> COUNT_BITS
    cdef uint64_t at = <uint64_t><uint32_t>(bin * 0x9e3779b1U) * sketch.capacity >> 32
    while entries[at] and entries[at] >> COUNT_BITS != bin:
        at = (at + 1) & (sketch.capacity - 1)
    sketch.used += entries[at] == 0
    # A full count stays full, or it would carry into the bin.
    entries[at] = min(entry + (entries[at] & COUNT_MASK), entry | COUNT_MASK)


cdef int grow_bins(BinCounts* sketch, Heap heap, size_t bins) except -1 nogil:
    cdef BinCounts old = sketch[0]
    cdef size_t i, capacity = <size_t>1 << max(3, bit_length(bins * 4 // 3))
    sketch.start = allocate(heap, 8 * capacity)
    sketch.used, sketch.capacity = 0, capacity
    for i in range(old.capacity):
        if entries_of(&old, heap)[i]:
            place_bin(sketch, entries_of(sketch, heap), entries_of(&old, heap)[i])
    return 0


cdef inline int add_bin(BinCounts* sketch, Heap heap, uint64_t entry) except -1 nogil:
    if 4 * sketch.used >= 3 * sketch.capacity:
        grow_bins(sketch, heap, 2 * sketch.used if sketch.used < 32 else sketch.used + 1)
    place_bin(sketch, entries_of(sketch, heap), entry)
    return 0


cdef uint64_t* in_order(BinCounts* sketch, Heap heap) except NULL nogil:
    heap.scratch.reserve(8 * (sketch.capacity + 1 + NEAR_BINS))
    cdef uint64_t* found = as64(heap.scratch)
    cdef uint64_t* entries = entries_of(sketch, heap)
    cdef uint64_t least = UINT64_MAX, greatest = 0
    cdef size_t i, count = 0
    for i in range(sketch.capacity):
        found[count] = entries[i]
        count += entries[i] != 0
    for i in range(count):
        least, greatest = min(least, found[i]), max(greatest, found[i])
    if count > 8 and (greatest >> COUNT_BITS) - (least >> COUNT_BITS) < NEAR_BINS:
        sort_near(found, count, least >> COUNT_BITS, found + sketch.capacity + 1)
    else:
        sort_unique64(found, count)
    return found


cdef void sort_near(uint64_t* entries, size_t count, uint64_t first, uint64_t* room) noexcept nogil:
    # Each entry goes to the place of its bin, and a bitmap says which places to read back.
    cdef uint64_t[NEAR_WORDS] taken
    cdef uint64_t place, word
    cdef size_t i
    memset(&taken[0], 0, sizeof(taken))
    for i in range(count):
        place = (entries[i] >> COUNT_BITS) - first
        room[place] = entries[i]
        taken[place >> 6] |= 1ULL << (place & 63)
    for i in range(<size_t>NEAR_WORDS):
        word = taken[i]
        while word:
            entries[0] = room[64 * i + bit_length(word & -word) - 1]
            entries, word = entries + 1, word & (word - 1)


@cython.final
cdef class Percentiles(Accumulator):
    """Finishes as the percentile that the argument gives, in billionths."""

    def __init__(self):
        self.size = sizeof(BinCounts)

    cdef int fold(self, const EventBlock* block, Heap heap) except -1 nogil:
        cdef BinCounts* sketch
        cdef uint64_t weight
        cdef size_t i
        cdef Cell value
        for i in range(block.count):
            value = block.values[block.positions[i]]
            if value.kind != NONE:
                sketch = <BinCounts*>(block.rows[i] + self.offset)
                weight = weight_at(block, i, WEIGHT_BITS)
                add_bin(sketch, heap, bin_of(value) << COUNT_BITS | weight)
        return 0

    cdef int merge(self, void* state, Heap heap, void* other, Heap other_heap) except -1 nogil:
        cdef BinCounts* more = <BinCounts*>other
        cdef uint64_t* entries = entries_of(more, other_heap)
        cdef size_t i
        if 4 * more.used > 3 * (<BinCounts*>state).capacity:
            grow_bins(<BinCounts*>state, heap, more.used)
        for i in range(more.capacity):
            if entries[i]:
                add_bin(<BinCounts*>state, heap, entries[i])
        return 0

    cdef int write(self, void* state, Heap heap, Buffer out) except -1 nogil:
        cdef uint64_t* entries = in_order(<BinCounts*>state, heap)
        cdef uint64_t previous = 0
        cdef size_t i
        for i in range((<BinCounts*>state).used):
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
                add_bin(<BinCounts*>state, heap, bin << COUNT_BITS | count)
        return 0

    cdef int finish(self, void* state, Heap heap, int64_t argument, Cell* out) except -1 nogil:
        cdef uint64_t* entries = in_order(<BinCounts*>state, heap)
        cdef int64_t total = 0
        cdef size_t i
        for i in range((<BinCounts*>state).used):
            total += entries[i] & COUNT_MASK
        cdef int64_t rank = <int64_t>((<wide>total * argument + WHOLE - 1) // WHOLE)
        out[0] = make(NONE, 0)
        for i in range((<BinCounts*>state).used):
            rank -= entries[i] & COUNT_MASK
            if rank <= 0:
                out[0] = real_cell(value_of(entries[i] >> COUNT_BITS))
                break
        return 0
