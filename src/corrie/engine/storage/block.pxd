from libc.stdint cimport uint8_t, uint32_t, uint64_t

from corrie.engine.base.bits cimport prefetch, read_bits
from corrie.engine.base.memory cimport Buffer
from corrie.engine.base.values cimport NULL_BITS, Value, null_value
from corrie.engine.storage.layout cimport LIST, OBJECT, TypeLayout


cdef enum:
    # A collection's columns.
    END = 0
    SIZE = 1


cdef struct Column:
    uint64_t mask
    uint64_t null_bits   # the whole of a null number; the top bit of an end offset
    uint64_t offset_bits
    const uint8_t* run   # the bytes of a STRING or BYTES field, else NULL


cdef struct Packed:
    const uint8_t* rows
    uint64_t row_bits
    Column* columns
    int kind
    int column_count
    # Collections only: elements or buckets, each a key and, in a map, a value.
    const uint8_t* entries
    uint64_t key_mask
    uint64_t value_mask
    int key_bits
    int entry_bits


cdef struct Row:
    const Packed* packed  # NULL for a record that is not there
    uint64_t slot


cdef struct Range:
    uint64_t start
    uint64_t end


cdef class Block:
    cdef Packed packed
    cdef readonly TypeLayout type
    cdef readonly tuple widths
    cdef readonly uint64_t slot_count
    cdef readonly Buffer rows
    cdef readonly tuple runs
    cdef Buffer columns
    cdef void** run_buffers

    cdef void point_at_buffers(self) noexcept nogil


cdef inline uint64_t read_column(const Packed* packed, uint64_t slot, int index) noexcept nogil:
    cdef const Column* column = packed.columns + index
    return read_bits(packed.rows, slot * packed.row_bits + column.offset_bits, column.mask)


cdef inline Value read_value(Row row, int field) noexcept nogil:
    cdef const Column* column = row.packed.columns + field
    cdef uint64_t start = 0, bits = read_column(row.packed, row.slot, field)
    if column.run == NULL:
        return Value(NULL_BITS if bits == column.null_bits else bits, NULL)
    if bits & column.null_bits:
        return null_value()
    if row.slot:
        start = read_column(row.packed, row.slot - 1, field) & ~column.null_bits
    return Value(bits - start, column.run + start)


cdef inline Range entry_range(Row row) noexcept nogil:
    cdef uint64_t start = read_column(row.packed, row.slot - 1, END) if row.slot else 0
    return Range(start, read_column(row.packed, row.slot, END))


cdef inline uint64_t member_count(Row row) noexcept nogil:
    if row.packed.kind != LIST:
        return read_column(row.packed, row.slot, SIZE)
    cdef Range entries = entry_range(row)
    return entries.end - entries.start


cdef inline uint64_t entry_key(const Packed* packed, uint64_t index) noexcept nogil:
    # The element, or a map's key. NULL_BITS for an empty bucket.
    cdef uint64_t key = read_bits(packed.entries, index * packed.entry_bits, packed.key_mask)
    return NULL_BITS if key == packed.key_mask and packed.kind != LIST else key


cdef inline uint64_t entry_value(const Packed* packed, uint64_t index) noexcept nogil:
    return read_bits(packed.entries, index * packed.entry_bits + packed.key_bits, packed.value_mask)


cdef inline uint64_t bucket_count(uint64_t size) noexcept nogil:
    # Java works this out from the size as it iterates, so it must be exact.
    cdef uint64_t buckets = 1, least = size * 2 if size <= 2 else size * 10 // 7
    while buckets < least:
        buckets *= 2
    return buckets


cdef inline void prefetch_row(Row row) noexcept nogil:
    cdef const uint8_t* start = row.packed.rows + (row.slot * row.packed.row_bits >> 3)
    prefetch(start)
    prefetch(start + (row.packed.row_bits >> 3))


cdef inline int unpack(Row row, Value* values, Buffer scratch) except -1 nogil:
    # A record in the form that is hashed and compared. A collection borrows `scratch`.
    cdef int field
    if row.packed.kind != OBJECT:
        return unpack_members(row, values, scratch)
    for field in range(row.packed.column_count):
        values[field] = read_value(row, field)
    return 0


cdef int unpack_members(Row row, Value* value, Buffer scratch) except -1 nogil
cdef size_t order_members(int kind, uint32_t* ordinals, size_t count) noexcept nogil
