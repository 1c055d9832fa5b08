# Hollow's text: each UTF-16 unit in groups of seven bits, most significant first.

from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t

from corrie.engine.base.bits cimport load_word
from corrie.engine.base.values cimport Value


cdef inline bint is_ascii(const uint8_t* data, size_t size) noexcept nogil:
    # ASCII is the same in Hollow's text and in UTF-8.
    cdef uint64_t seen = 0
    cdef size_t at = 0
    if size < 8:
        for at in range(size):
            seen |= data[at]
    else:
        while at + 8 < size:
            seen |= load_word(data + at)
            at += 8
        seen |= load_word(data + size - 8)
    return not seen & 0x8080808080808080ULL


cdef inline uint32_t next_unit(const uint8_t** at, const uint8_t* end) noexcept nogil:
    # Damaged text gives some unit, and is never read past its end.
    cdef uint32_t unit = 0
    cdef uint8_t byte = 0x80
    while byte & 0x80 and at[0] < end:
        byte = at[0][0]
        unit = unit << 7 | byte & 0x7f
        at[0] += 1
    return unit & 0xffff


cdef inline uint32_t next_character(const uint8_t** at, const uint8_t* end) noexcept nogil:
    # Joins a surrogate pair, and keeps a lone surrogate.
    cdef uint32_t low, high = next_unit(at, end)
    cdef const uint8_t* ahead = at[0]
    if high & 0xfc00 == 0xd800:
        low = next_unit(&ahead, end)
        if low & 0xfc00 == 0xdc00:
            at[0] = ahead
            return 0x10000 + ((high & 0x3ff) << 10 | low & 0x3ff)
    return high


cdef object encode_text(object text, Value* value)
cdef object decode_text(const uint8_t* data, size_t size)
cdef int64_t text_from_utf8(const uint8_t* data, size_t size, uint8_t* out) noexcept nogil
cdef int64_t text_to_utf8(const uint8_t* data, size_t size, uint8_t* out) noexcept nogil
