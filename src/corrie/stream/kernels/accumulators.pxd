from libc.stdint cimport int64_t, uint32_t, uint64_t, uint8_t
from libc.string cimport memcpy, memset

from corrie.engine.base.memory cimport Buffer, extend
from corrie.stream.kernels.cells cimport Cell, real_of


cdef class Heap:
    cdef Buffer bytes
    cdef Buffer scratch
    cdef list objects


cdef struct EventBlock:
    # The events of a frame that passed the filter: the position of each, and its group's row.
    size_t count
    const uint32_t* positions
    uint8_t** rows
    const Cell* values
    const Cell* companions
    const Cell* weights  # NULL in a rollup without weights.


cdef struct Reader:
    const uint8_t* at
    const uint8_t* end
    bint failed


cdef class Accumulator:
    cdef readonly size_t size
    cdef public size_t offset
    cdef public size_t value_node
    cdef public size_t companion_node

    cdef int fold(self, const EventBlock* block, Heap heap) except -1 nogil
    cdef int merge(self, void* state, Heap heap, void* other, Heap other_heap) except -1 nogil
    cdef int write(self, void* state, Heap heap, Buffer out) except -1 nogil
    cdef int read(self, void* state, Heap heap, Reader* reader) except -1 nogil
    cdef int finish(self, void* state, Heap heap, int64_t argument, Cell* out) except -1 nogil
    cdef object listing(self, void* state, Heap heap)


cdef inline uint64_t weight_at(const EventBlock* block, size_t index, int bits) noexcept nogil:
    # Without weights it is 1, and otherwise a fixed-point number with so many bits of fraction.
    if block.weights == NULL:
        return 1
    return <uint64_t>max(real_of(block.weights[block.positions[index]]) * (1 << bits) + 0.5, 1.0)


cdef inline int64_t allocate(Heap heap, size_t size) except -1 nogil:
    # Returns the offset of `size` zeroed, aligned bytes. It invalidates pointers into the heap.
    cdef size_t start = (heap.bytes.size + 7) & ~<size_t>7
    extend(heap.bytes, start - heap.bytes.size + size)
    memset(heap.bytes.data + start, 0, size)
    return start


cdef inline int write_bytes(Buffer out, const void* data, size_t size) except -1 nogil:
    memcpy(extend(out, size), data, size)
    return 0


cdef inline int write_varint(Buffer out, uint64_t number) except -1 nogil:
    while number >= 128:
        extend(out, 1)[0] = number & 127 | 128
        number >>= 7
    extend(out, 1)[0] = number
    return 0


cdef inline const uint8_t* take_bytes(Reader* reader, uint64_t size) noexcept nogil:
    # Returns NULL if fewer bytes are left.
    if size > <uint64_t>(reader.end - reader.at):
        reader.failed, reader.at = True, reader.end
        return NULL
    reader.at += size
    return reader.at - size


cdef inline void read_bytes(Reader* reader, void* into, size_t size) noexcept nogil:
    cdef const uint8_t* data = take_bytes(reader, size)
    if data != NULL:
        memcpy(into, data, size)


cdef inline uint64_t read_varint(Reader* reader) noexcept nogil:
    cdef uint64_t number = 0
    cdef int shift = 0
    while reader.at < reader.end and shift < 64:
        number |= <uint64_t>(reader.at[0] & 127) << shift
        reader.at += 1
        if (reader.at - 1)[0] < 128:
            return number
        shift += 7
    reader.failed = True
    return 0
