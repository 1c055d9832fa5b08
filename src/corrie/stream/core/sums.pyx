"""The accumulators that add up: counts, sums and histograms."""

cimport cython
from libc.math cimport fabs
from libc.stdint cimport INT64_MAX, INT64_MIN, int64_t, uint64_t

from corrie.engine.base.bits cimport unzigzag, zigzag
from corrie.engine.base.memory cimport Buffer
from corrie.stream.core.accumulator cimport (
    Accumulator, Block, Heap, Reader, read_bytes, read_varint, write_bytes, write_varint,
)
from corrie.stream.core.cells cimport (
    INFINITE, INT, NONE, REAL, TOO_LARGE, Cell, bad, compare, make, real_cell, to_cell, wide,
)


cdef class Count(Accumulator):
    def __init__(self):
        self.size = 8

    cdef int fold(self, const Block* block, Heap heap) except -1 nogil:
        cdef size_t i, offset = self.offset
        cdef Block own = block[0]  # A copy, which the writes below cannot be taken to change.
        for i in range(own.count):
            (<int64_t*>(own.rows[i] + offset))[0] += own.values[own.positions[i]].kind != NONE
        return 0

    cdef int merge(self, void* state, Heap heap, void* other, Heap other_heap) except -1 nogil:
        cdef size_t i
        for i in range(self.size // 8):
            (<int64_t*>state)[i] += (<int64_t*>other)[i]
        return 0

    cdef int write(self, void* state, Heap heap, Buffer out) except -1 nogil:
        cdef size_t i
        for i in range(self.size // 8):
            write_varint(out, (<int64_t*>state)[i])
        return 0

    cdef int read(self, void* state, Heap heap, Reader* reader) except -1 nogil:
        cdef size_t i
        for i in range(self.size // 8):
            (<int64_t*>state)[i] = read_varint(reader)
        return 0

    cdef int finish(self, void* state, Heap heap, int64_t argument, Cell* out) except -1 nogil:
        out[0] = make(INT, (<int64_t*>state)[0])
        return 0


@cython.final
cdef class Histogram(Count):
    cdef Buffer edges

    def __init__(self, edges):
        self.size, self.edges = 8 * (len(edges) + 1), Buffer(len(edges) * sizeof(Cell))
        for i, edge in enumerate(edges):
            to_cell(edge, <Cell*>self.edges.data + <size_t>i)

    cdef int fold(self, const Block* block, Heap heap) except -1 nogil:
        cdef size_t i, low, high, middle
        cdef Cell value
        for i in range(block.count):
            value = block.values[block.positions[i]]
            if value.kind == NONE:
                continue
            low, high = 0, self.size // 8 - 1
            while low < high:
                middle = (low + high) // 2
                if compare(value, (<Cell*>self.edges.data)[middle]) < 0:
                    high = middle
                else:
                    low = middle + 1
            (<int64_t*>(block.rows[i] + self.offset))[low] += 1
        return 0

    cdef object listing(self, void* state, Heap heap):
        cdef size_t i
        return [(<int64_t*>state)[i] for i in range(self.size // 8)]


cdef struct Total:
    # Integers and floats are summed apart, so the integers stay exact whatever comes between.
    uint64_t count
    uint64_t low
    int64_t high
    double real
    double lost
    uint64_t has_real


cdef inline void add_integer(Total* total, uint64_t low, int64_t high) noexcept nogil:
    total.low += low
    total.high += high + (total.low < low)


cdef inline void add_real(Total* total, double real) noexcept nogil:
    # Neumaier's summation: `lost` gathers what each addition rounds away.
    cdef double result = total.real + real
    if fabs(total.real) >= fabs(real):
        total.lost += (total.real - result) + real
    else:
        total.lost += (real - result) + total.real
    total.real, total.has_real = result, True


@cython.final
cdef class Sum(Accumulator):
    """Finishes as the sum, or with the argument 1 as the mean."""

    def __init__(self):
        self.size = sizeof(Total)

    cdef int fold(self, const Block* block, Heap heap) except -1 nogil:
        cdef size_t i, offset = self.offset
        cdef Cell value
        cdef Total* total
        for i in range(block.count):
            value, total = block.values[block.positions[i]], <Total*>(block.rows[i] + offset)
            total.count += value.kind != NONE
            if value.kind == REAL:
                add_real(total, value.real)
            else:
                add_integer(total, value.integer, value.integer >> 63)
        return 0

    cdef int merge(self, void* state, Heap heap, void* other, Heap other_heap) except -1 nogil:
        cdef Total* total = <Total*>state
        cdef Total* more = <Total*>other
        total.count += more.count
        add_integer(total, more.low, more.high)
        if more.has_real:
            add_real(total, more.real)
            total.lost += more.lost
        return 0

    cdef int write(self, void* state, Heap heap, Buffer out) except -1 nogil:
        cdef Total* total = <Total*>state
        write_varint(out, total.count)
        write_varint(out, total.low)
        write_varint(out, zigzag(total.high))
        return write_bytes(out, &total.real, 16 if total.has_real else 0)

    cdef int read(self, void* state, Heap heap, Reader* reader) except -1 nogil:
        cdef Total* total = <Total*>state
        total.count = read_varint(reader)
        total.low = read_varint(reader)
        total.high = unzigzag(read_varint(reader))
        total.has_real = reader.at < reader.end
        read_bytes(reader, &total.real, 16 if total.has_real else 0)
        return 0

    cdef int finish(self, void* state, Heap heap, int64_t argument, Cell* out) except -1 nogil:
        cdef Total* total = <Total*>state
        cdef wide integer = <wide>total.high * (<wide>1 << 64) + <wide>total.low
        cdef double real = <double>integer + total.real + total.lost
        if total.count == 0:
            out[0] = make(NONE, 0)
        elif real != real:
            out[0] = bad(INFINITE)
        elif argument or total.has_real:
            out[0] = real_cell(real / total.count if argument else real)
        elif INT64_MIN <= integer <= INT64_MAX:
            out[0] = make(INT, <int64_t>integer)
        else:
            out[0] = bad(TOO_LARGE)
        return 0
