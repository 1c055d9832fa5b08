# Copying an Arrow column of numbers into one field of many staged rows.

from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t

from corrie.engine.base.bits cimport get_bit, prefetch
from corrie.engine.base.values cimport BOOLEAN, INT, LONG, NULL_BITS, Value, integer_bits, real_bits


cdef struct Numbers:
    const uint8_t* values
    const uint8_t* validity  # NULL if there is no null
    int64_t offset
    int field_type
    bint is_narrow           # float32, not float64
    bint refuses_null


cdef inline bint copy_numbers(
    Numbers column, int64_t first, int64_t count, Value* out, size_t stride
) noexcept nogil:
    # Fails if a value may be one that the field cannot hold.
    cdef int64_t i, start = column.offset + first
    cdef uint64_t bits
    if column.is_narrow:
        prefetch_next(column.values + 4 * start, 4 * count)
        for i in range(count):
            bits = (<const uint32_t*>column.values)[start + i]
            # All NaNs become the standard one.
            out[i * stride] = Value(0x7fc00000 if bits & 0x7fffffff > 0x7f800000 else bits, NULL)
        if column.validity == NULL:
            return True
    elif column.field_type == BOOLEAN:
        for i in range(count):
            out[i * stride] = Value(get_bit(column.values, start + i), NULL)
    elif column.field_type == INT or column.field_type == LONG:
        prefetch_next(column.values + 8 * start, 8 * count)
        for i in range(count):
            bits = integer_bits((<const int64_t*>column.values)[start + i], column.field_type)
            out[i * stride] = Value(bits, NULL)
    else:
        prefetch_next(column.values + 8 * start, 8 * count)
        for i in range(count):
            bits = real_bits((<const double*>column.values)[start + i], column.field_type)
            out[i * stride] = Value(bits, NULL)
    for i in range(count):
        if column.validity != NULL and not get_bit(column.validity, start + i):
            if column.refuses_null:
                return False
            out[i * stride].bits = NULL_BITS
        elif out[i * stride].bits == NULL_BITS:
            return False
    return True


cdef inline void prefetch_next(const uint8_t* start, size_t size) noexcept nogil:
    # The processor follows only a few columns by itself.
    cdef size_t line
    for line in range(min(size // 64 + 1, <size_t>4)):
        prefetch(start + size + 64 * line)
