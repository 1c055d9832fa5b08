"""The accumulators that select some of the values: min and max, first and last, and top.

Ties are broken by the values themselves, so the result does not depend on the order of arrival.
"""

cimport cython
from libc.stdint cimport int64_t, uint32_t, uint64_t, uint8_t
from libc.string cimport memcpy, memmove

from corrie.engine.base.bits cimport unzigzag, zigzag
from corrie.engine.base.memory cimport Buffer
from corrie.stream.kernels.accumulators cimport (
    Accumulator, EventBlock, Heap, Reader, allocate, read_bytes, read_varint, take_bytes,
    write_bytes, write_varint,
)
from corrie.stream.kernels.batches cimport restore_text, store_text
from corrie.stream.kernels.cells cimport (
    BOOL, DECIMAL, INT, NONE, REAL, TEXT, TIME, Cell, billionths_of, compare, decimal_cell,
    is_text, make, publishable, text_cell, to_value,
)


cdef int write_cell(Buffer out, Cell cell) except -1 nogil:
    write_varint(out, cell.kind)
    if cell.kind == TEXT:
        write_varint(out, cell.size)
        return write_bytes(out, cell.text, cell.size)
    if cell.kind == REAL:
        return write_bytes(out, &cell.real, 8)
    if cell.kind == DECIMAL:
        write_varint(out, cell.size)
    return 0 if cell.kind == NONE else write_varint(out, zigzag(cell.integer))


cdef Cell read_cell(Reader* reader) noexcept nogil:
    cdef uint64_t size, kind = read_varint(reader)
    cdef Cell cell = make(kind, 0)
    if kind == TEXT:
        size = read_varint(reader)
        cell = text_cell(take_bytes(reader, size), size)
        reader.failed = reader.failed or not is_text(cell.text, size)
    elif kind == REAL:
        read_bytes(reader, &cell.real, 8)
    elif kind != NONE:
        cell.size = read_varint(reader) if kind == DECIMAL else 0
        cell.integer = unzigzag(read_varint(reader))
    if kind == DECIMAL:
        cell = decimal_cell(billionths_of(cell))  # A larger one would not fit its text's buffer.
    reader.failed |= kind > TIME and (kind != DECIMAL or cell.kind != DECIMAL)
    return make(NONE, 0) if reader.failed else cell


cdef inline Cell as_number(Cell value) noexcept nogil:
    return make(INT, value.integer) if value.kind == BOOL else value


@cython.final
cdef class MinOrMax(Accumulator):
    cdef int sign

    def __init__(self, bint greatest):
        self.size, self.sign = sizeof(Cell), 1 if greatest else -1

    cdef inline int offer(self, Cell* best, Heap heap, Cell value) except -1 nogil:
        if value.kind == NONE:
            return 0
        if best.kind == NONE or self.sign * compare(value, restore_text(best[0], heap.bytes)) > 0:
            best[0] = as_number(value)
            store_text(best, heap.bytes)
        return 0

    cdef int fold(self, const EventBlock* block, Heap heap) except -1 nogil:
        cdef size_t i, offset = self.offset
        cdef Cell* best
        cdef const Cell* value
        cdef EventBlock own = block[0]
        for i in range(own.count):
            best, value = <Cell*>(own.rows[i] + offset), own.values + own.positions[i]
            if value.kind != INT or best.kind != INT:
                self.offer(best, heap, value[0])
            elif self.sign > 0:
                best.integer = max(best.integer, value.integer)
            else:
                best.integer = min(best.integer, value.integer)
        return 0

    cdef int merge(self, void* state, Heap heap, void* other, Heap other_heap) except -1 nogil:
        return self.offer(<Cell*>state, heap, restore_text((<Cell*>other)[0], other_heap.bytes))

    cdef int write(self, void* state, Heap heap, Buffer out) except -1 nogil:
        return write_cell(out, restore_text((<Cell*>state)[0], heap.bytes))

    cdef int read(self, void* state, Heap heap, Reader* reader) except -1 nogil:
        return self.offer(<Cell*>state, heap, read_cell(reader))

    cdef int finish(self, void* state, Heap heap, int64_t argument, Cell* out) except -1 nogil:
        out[0] = restore_text((<Cell*>state)[0], heap.bytes)
        return 0


cdef struct Timed:
    Cell value
    int64_t micros


@cython.final
cdef class FirstOrLast(Accumulator):
    """The value of the earliest or the latest event. Its companion input is the event's time."""

    cdef int sign

    def __init__(self, bint last):
        self.size, self.sign = sizeof(Timed), 1 if last else -1

    cdef inline int offer(self, Timed* best, Heap heap, Cell value, int64_t micros) except -1 nogil:
        cdef int order = (micros > best.micros) - (micros < best.micros)
        if value.kind == NONE:
            return 0
        if order == 0:
            order = compare(value, restore_text(best.value, heap.bytes))
        if best.value.kind == NONE or self.sign * order > 0:
            if value.kind == best.value.kind == TEXT and value.size <= best.value.size:
                memcpy(heap.bytes.data + best.value.integer, value.text, value.size)
                best.value.size = value.size
            else:
                best.value = value
                store_text(&best.value, heap.bytes)
            best.micros = micros
        return 0

    cdef int fold(self, const EventBlock* block, Heap heap) except -1 nogil:
        cdef size_t i, at
        cdef Timed* best
        for i in range(block.count):
            at, best = block.positions[i], <Timed*>(block.rows[i] + self.offset)
            self.offer(best, heap, block.values[at], block.companions[at].integer)
        return 0

    cdef int merge(self, void* state, Heap heap, void* other, Heap other_heap) except -1 nogil:
        cdef Timed* rival = <Timed*>other
        cdef Cell value = restore_text(rival.value, other_heap.bytes)
        return self.offer(<Timed*>state, heap, value, rival.micros)

    cdef int write(self, void* state, Heap heap, Buffer out) except -1 nogil:
        write_varint(out, zigzag((<Timed*>state).micros))
        return write_cell(out, restore_text((<Timed*>state).value, heap.bytes))

    cdef int read(self, void* state, Heap heap, Reader* reader) except -1 nogil:
        cdef int64_t micros = unzigzag(read_varint(reader))
        return self.offer(<Timed*>state, heap, read_cell(reader), micros)

    cdef int finish(self, void* state, Heap heap, int64_t argument, Cell* out) except -1 nogil:
        out[0] = restore_text((<Timed*>state).value, heap.bytes)
        return 0


cdef struct Entry:
    Cell value
    Cell label


cdef struct Ranking:
    uint64_t start
    uint32_t count
    uint32_t capacity


cdef inline Entry* entries_of(void* state, Heap heap) noexcept nogil:
    return <Entry*>(heap.bytes.data + (<Ranking*>state).start)


@cython.final
cdef class Top(Accumulator):
    """The largest values, with ties in order of label. Its companion input is the label."""

    cdef uint32_t most

    def __init__(self, uint32_t most):
        self.size, self.most = sizeof(Ranking), most

    cdef int offer(self, void* state, Heap heap, Cell value, Cell label) except -1 nogil:
        cdef Ranking* ranking = <Ranking*>state
        cdef Entry* entries = entries_of(state, heap)
        cdef size_t start, at = ranking.count
        cdef int order
        while at and value.kind != NONE:
            order = compare(value, entries[at - 1].value)
            if order == 0:
                order = compare(restore_text(entries[at - 1].label, heap.bytes), label)
            if order <= 0:
                break
            at -= 1
        if at == self.most or value.kind == NONE:
            return 0
        store_text(&label, heap.bytes)
        if ranking.count == ranking.capacity < self.most:
            ranking.capacity = min(2 * ranking.capacity + 2, self.most)
            start = allocate(heap, ranking.capacity * sizeof(Entry))
            memcpy(heap.bytes.data + start, entries_of(state, heap), ranking.count * sizeof(Entry))
            ranking.start = start
        ranking.count = min(ranking.count + 1, self.most)
        entries = entries_of(state, heap)
        memmove(entries + at + 1, entries + at, (ranking.count - at - 1) * sizeof(Entry))
        entries[at].value, entries[at].label = as_number(value), label
        return 0

    cdef int fold(self, const EventBlock* block, Heap heap) except -1 nogil:
        cdef size_t i, at
        cdef uint8_t* state
        for i in range(block.count):
            at, state = block.positions[i], block.rows[i] + self.offset
            self.offer(state, heap, block.values[at], block.companions[at])
        return 0

    cdef int merge(self, void* state, Heap heap, void* other, Heap other_heap) except -1 nogil:
        cdef Entry* entries = entries_of(other, other_heap)
        cdef Cell label
        cdef size_t i
        for i in range((<Ranking*>other).count):
            label = restore_text(entries[i].label, other_heap.bytes)
            self.offer(state, heap, entries[i].value, label)
        return 0

    cdef int write(self, void* state, Heap heap, Buffer out) except -1 nogil:
        cdef Entry* entries = entries_of(state, heap)
        cdef size_t i
        for i in range((<Ranking*>state).count):
            write_cell(out, entries[i].value)
            write_cell(out, restore_text(entries[i].label, heap.bytes))
        return 0

    cdef int read(self, void* state, Heap heap, Reader* reader) except -1 nogil:
        cdef Cell value
        while reader.at < reader.end and not reader.failed:
            value = read_cell(reader)
            reader.failed |= value.kind != INT and value.kind != REAL
            if not reader.failed:
                self.offer(state, heap, value, read_cell(reader))
        return 0

    cdef object listing(self, void* state, Heap heap):
        cdef Entry* entries = entries_of(state, heap)
        cdef size_t i
        return [
            {
                "value": to_value(publishable(entries[i].value)),
                "label": to_value(publishable(restore_text(entries[i].label, heap.bytes))),
            }
            for i in range((<Ranking*>state).count)
        ] or None
