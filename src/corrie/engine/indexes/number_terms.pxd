# Stored numbers as terms: bytes that sort as the numbers do.

from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from corrie.engine.base.bits cimport swap_bytes, unzigzag
from corrie.engine.base.memory cimport Buffer, extend
from corrie.engine.base.values cimport BYTES, DOUBLE, FLOAT, INT, LONG, NULL_BITS, Value, real_of


cdef inline uint64_t rank_of(uint64_t bits, int field_type) noexcept nogil:
    # A term as a number. A NaN has none, and gives NULL_BITS, which is above infinity's.
    cdef uint64_t top = <uint64_t>1 << 63
    cdef double real
    if field_type == INT or field_type == LONG:
        return <uint64_t>unzigzag(bits) ^ top
    if field_type == FLOAT or field_type == DOUBLE:
        real = real_of(bits, field_type) + 0.0  # Adding zero turns -0.0 into 0.0.
        if real != real:
            return NULL_BITS
        memcpy(&bits, &real, 8)
        return ~bits if bits & top else bits | top
    return bits


cdef inline int append_rank(Buffer term, uint64_t rank) except -1 nogil:
    rank = swap_bytes(rank)
    memcpy(extend(term, 8), &rank, 8)
    return 0


cdef inline bint append_value(Buffer term, Value value, int field_type) except -1 nogil:
    # Of anything but text. False for a null or a NaN.
    if value.bits == NULL_BITS:
        return False
    if field_type == BYTES:
        memcpy(extend(term, value.bits), value.data, value.bits)
        return True
    cdef uint64_t rank = rank_of(value.bits, field_type)
    if rank == NULL_BITS and field_type != LONG:
        return False
    append_rank(term, rank)
    return True
