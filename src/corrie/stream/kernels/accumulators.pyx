"""An accumulator is the mergeable state behind one or more measures.

This file has the base class, counts, sums, histograms and users' own measures. Others are in
selectors.pyx and sketches.pyx.

The object holds only settings, so all threads share it. Its state is `size` bytes at `offset` in
each group's row, and is all zero when empty. What does not fit there goes in the groups' heap.

- `fold` adds a block of events, whose values have passed the checks or are null.
- `merge` adds another state, without changing that one.
- `write` appends the stored form. `read` adds a stored form to the state, or marks the reader as
  failed. Stored forms never change, and docs/rollup-database.md describes them.
- `finish` gives a measure's value, and `listing` gives one that is a list.
"""

cimport cython
from libc.math cimport fabs
from libc.stdint cimport INT64_MAX, INT64_MIN, int32_t, int64_t, uint64_t, uint8_t

from corrie.engine.base.bits cimport unzigzag, zigzag
from corrie.engine.base.memory cimport Buffer
from corrie.stream.kernels.cells cimport (
    BILLION, DECIMAL, INFINITE, INT, NONE, REAL, TOO_LARGE, Cell, bad, compare, decimal_cell,
    is_number, make, real_cell, to_cell, to_value, wide,
)

cdef enum:
    HISTOGRAM_WEIGHT_BITS = 16


@cython.final
cdef class Heap:
    """Memory for states of variable size. It only grows, until its groups are cleared or copied."""

    def __init__(self):
        self.bytes, self.scratch, self.objects = Buffer(), Buffer(), []


cdef class Accumulator:
    cdef int fold(self, const EventBlock* block, Heap heap) except -1 nogil:
        return 0

    cdef int merge(self, void* state, Heap heap, void* other, Heap other_heap) except -1 nogil:
        return 0

    cdef int write(self, void* state, Heap heap, Buffer out) except -1 nogil:
        return 0

    cdef int read(self, void* state, Heap heap, Reader* reader) except -1 nogil:
        return 0

    cdef int finish(self, void* state, Heap heap, int64_t argument, Cell* out) except -1 nogil:
        return 0

    cdef object listing(self, void* state, Heap heap):
        raise NotImplementedError


cdef class Count(Accumulator):
    def __init__(self):
        self.size = 8

    cdef int fold(self, const EventBlock* block, Heap heap) except -1 nogil:
        cdef size_t i, offset = self.offset
        cdef EventBlock own = block[0]  # A local copy lets the compiler keep it in registers.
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
            (<int64_t*>state)[i] += read_varint(reader)
        return 0

    cdef int finish(self, void* state, Heap heap, int64_t argument, Cell* out) except -1 nogil:
        out[0] = make(INT, (<int64_t*>state)[0])
        return 0


@cython.final
cdef class Histogram(Count):
    cdef Buffer edges
    cdef int64_t unit

    def __init__(self, edges, bint is_weighted):
        self.unit = 1 << HISTOGRAM_WEIGHT_BITS if is_weighted else 1
        self.size, self.edges = 8 * (len(edges) + 1), Buffer(len(edges) * sizeof(Cell))
        for i, edge in enumerate(edges):
            to_cell(edge, <Cell*>self.edges.data + <size_t>i)

    cdef int fold(self, const EventBlock* block, Heap heap) except -1 nogil:
        cdef size_t i, low, high, middle
        cdef int64_t* counts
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
            counts = <int64_t*>(block.rows[i] + self.offset)
            counts[low] += weight_at(block, i, HISTOGRAM_WEIGHT_BITS)
        return 0

    cdef object listing(self, void* state, Heap heap):
        cdef size_t i
        cdef int64_t* counts = <int64_t*>state
        return [(counts[i] + self.unit // 2) // self.unit for i in range(self.size // 8)]


cdef struct Total:
    # Integers and floats are summed apart, so the integers stay exact whatever comes between.
    # A decimal is added as the integer count of its billionths.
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


cdef inline void add_number(Total* total, Cell value) noexcept nogil:
    total.count += value.kind != NONE
    if value.kind == REAL:
        add_real(total, value.real)
    elif value.kind == DECIMAL:
        add_integer(total, value.integer, <int32_t>value.size)
    else:
        add_integer(total, value.integer, value.integer >> 63)


cdef class Sum(Accumulator):
    """Finishes as the sum, or with the argument 1 as the mean."""

    cdef bint is_decimal

    def __init__(self, bint is_decimal=False):
        self.size, self.is_decimal = sizeof(Total), is_decimal

    cdef int fold(self, const EventBlock* block, Heap heap) except -1 nogil:
        cdef size_t i, offset = self.offset
        cdef EventBlock own = block[0]
        for i in range(own.count):
            add_number(<Total*>(own.rows[i] + offset), own.values[own.positions[i]])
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
        cdef Total stored = Total(0, 0, 0, 0, 0, 0)
        stored.count = read_varint(reader)
        stored.low = read_varint(reader)
        stored.high = unzigzag(read_varint(reader))
        stored.has_real = reader.at < reader.end
        read_bytes(reader, &stored.real, 16 if stored.has_real else 0)
        return self.merge(state, heap, &stored, heap)

    cdef int finish(self, void* state, Heap heap, int64_t argument, Cell* out) except -1 nogil:
        cdef Total* total = <Total*>state
        cdef wide integer = <wide>total.high * (<wide>1 << 64) + <wide>total.low
        cdef double real = <double>integer + total.real + total.lost
        if total.count == 0:
            out[0] = make(NONE, 0)
        elif self.is_decimal:
            out[0] = real_cell(real / BILLION / total.count) if argument else decimal_cell(integer)
        elif real != real:
            out[0] = bad(INFINITE)
        elif argument or total.has_real:
            out[0] = real_cell(real / total.count if argument else real)
        elif INT64_MIN <= integer <= INT64_MAX:
            out[0] = make(INT, <int64_t>integer)
        else:
            out[0] = bad(TOO_LARGE)
        return 0


@cython.final
cdef class WeightedCount(Sum):
    """The sum of the weights of the events that have a value."""

    cdef int fold(self, const EventBlock* block, Heap heap) except -1 nogil:
        cdef size_t i
        for i in range(block.count):
            if block.values[block.positions[i]].kind != NONE:
                add_number(<Total*>(block.rows[i] + self.offset), block.weights[block.positions[i]])
        return 0

    cdef int finish(self, void* state, Heap heap, int64_t argument, Cell* out) except -1 nogil:
        out[0] = make(INT, 0)
        return Sum.finish(self, state, heap, 0, out) if (<Total*>state).count else 0


# The state of a `Custom` is one of these, or its object's position in the heap plus one.
cdef enum:
    BROKEN = -1
    EMPTY = 0


@cython.final
cdef class Custom(Accumulator):
    """A user's own measure, whose states are Python objects.

    An exception in the user's class must neither stop the stream nor give a wrong result. So it is
    reported, and the measure is null in that row from then on.
    """

    cdef object kind
    cdef object on_error

    def __init__(self, kind, on_error):
        self.size, self.kind, self.on_error = 8, kind, on_error

    cdef object held(self, int64_t* state, Heap heap):
        if state[0] == EMPTY:
            heap.objects.append(self.kind())
            state[0] = len(heap.objects)
        return heap.objects[state[0] - 1]

    cdef int mark_broken(self, void* state, error) except -1:
        (<int64_t*>state)[0] = BROKEN
        self.on_error(error)
        return 0

    cdef int fold(self, const EventBlock* block, Heap heap) except -1 nogil:
        cdef int64_t* state
        cdef size_t i
        with gil:
            for i in range(block.count):
                state = <int64_t*>(block.rows[i] + self.offset)
                if state[0] != BROKEN and block.values[block.positions[i]].kind != NONE:
                    try:
                        self.held(state, heap).add(to_value(block.values[block.positions[i]]))
                    except Exception as error:
                        self.mark_broken(state, error)
        return 0

    cdef int merge(self, void* state, Heap heap, void* other, Heap other_heap) except -1 nogil:
        if (<int64_t*>other)[0] == BROKEN or (<int64_t*>state)[0] == BROKEN:
            (<int64_t*>state)[0] = BROKEN
        elif (<int64_t*>other)[0] != EMPTY:
            with gil:
                try:
                    self.held(<int64_t*>state, heap).merge(self.held(<int64_t*>other, other_heap))
                except Exception as error:
                    self.mark_broken(state, error)
        return 0

    cdef int write(self, void* state, Heap heap, Buffer out) except -1 nogil:
        if (<int64_t*>state)[0] > 0:
            with gil:
                try:
                    data = bytes(memoryview(self.held(<int64_t*>state, heap).to_bytes()))
                except Exception as error:
                    self.mark_broken(state, error)
                else:
                    write_varint(out, 1)
                    return write_bytes(out, <const char*>data, len(data))
        return write_varint(out, 0) if (<int64_t*>state)[0] == BROKEN else 0

    cdef int read(self, void* state, Heap heap, Reader* reader) except -1 nogil:
        cdef const uint8_t* start
        if reader.at == reader.end:
            return 0
        if read_varint(reader) == 0:
            (<int64_t*>state)[0] = BROKEN
            return 0
        start, reader.at = reader.at, reader.end
        with gil:
            # An exception here stops the save, because going on would overwrite a valid state.
            stored = self.kind.from_bytes(start[:reader.end - start])
            if (<int64_t*>state)[0] == EMPTY:
                heap.objects.append(stored)
                (<int64_t*>state)[0] = len(heap.objects)
            elif (<int64_t*>state)[0] != BROKEN:
                self.held(<int64_t*>state, heap).merge(stored)
        return 0

    cdef int finish(self, void* state, Heap heap, int64_t argument, Cell* out) except -1 nogil:
        out[0] = make(NONE, 0)
        if (<int64_t*>state)[0] > 0:
            with gil:
                try:
                    result = to_cell(self.held(<int64_t*>state, heap).result(), out)
                    if out.kind != NONE and not is_number(out[0]):
                        raise TypeError(f"result() gave {result!r}, which is no finite number")
                except Exception as error:
                    out[0] = make(NONE, 0)
                    self.on_error(error)
        return 0
