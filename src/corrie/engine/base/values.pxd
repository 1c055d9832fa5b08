# A `Value` is one field in a form that no bit width affects: what is hashed, compared and packed.

from libc.stdint cimport UINT64_MAX, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy

from corrie.engine.base.bits cimport load_word, zigzag


cdef extern from * nogil:
    """
    static inline uint64_t corrie_fold(uint64_t a, uint64_t b) {
        __uint128_t product = (__uint128_t)a * b;
        return (uint64_t)product ^ (uint64_t)(product >> 64);
    }
    #define CORRIE_NULL_BITS UINT64_MAX
    """
    uint64_t fold "corrie_fold"(uint64_t a, uint64_t b)
    const uint64_t NULL_BITS "CORRIE_NULL_BITS"


# The numbers are those of `schema.FieldType`.
cdef enum:
    INT = 0
    LONG = 1
    FLOAT = 2
    DOUBLE = 3
    BOOLEAN = 4
    REFERENCE = 5
    STRING = 6
    BYTES = 7


cdef struct Value:
    uint64_t bits          # the stored number, or the length of `data`, or NULL_BITS
    const uint8_t* data    # NULL unless the value is a run of bytes


cdef inline Value null_value() noexcept nogil:
    return Value(UINT64_MAX, NULL)


cdef inline bint is_run(int field_type) noexcept nogil:
    return field_type >= STRING


cdef inline bint same_bytes(const uint8_t* a, const uint8_t* b, size_t size) noexcept nogil:
    # For short runs, memcmp costs a call, and its wide loads reach into the next cache line.
    cdef size_t at
    cdef uint64_t unlike = 0
    if size > 32:
        return memcmp(a, b, size) == 0
    if size < 8:
        for at in range(size):
            unlike |= a[at] ^ b[at]
        return not unlike
    for at in range(size // 8):
        unlike |= load_word(a + 8 * at) ^ load_word(b + 8 * at)
    return not unlike and load_word(a + size - 8) == load_word(b + size - 8)


cdef inline bint same_value(Value a, Value b) noexcept nogil:
    return a.bits == b.bits and (a.data == NULL or same_bytes(a.data, b.data, a.bits))


cdef inline bint same_values(const Value* a, const Value* b, int count) noexcept nogil:
    cdef int i
    for i in range(count):
        if not same_value(a[i], b[i]):
            return False
    return True


cdef inline uint64_t hash_word(uint64_t hash, uint64_t word) noexcept nogil:
    return fold(fold(hash ^ word, 0x9e3779b97f4a7c15ULL) ^ hash, 0xd6e8feb86659fd93ULL)


cdef inline uint64_t hash_value(uint64_t hash, Value value) noexcept nogil:
    hash = hash_word(hash, value.bits)
    if value.data == NULL:
        return hash
    cdef uint64_t at, tail = 0
    if value.bits < 8:
        for at in range(value.bits):
            tail = tail << 8 | value.data[at]
        return hash_word(hash, tail)
    at = 0
    while at + 8 < value.bits:
        hash = hash_word(hash, load_word(value.data + at))
        at += 8
    return hash_word(hash, load_word(value.data + value.bits - 8))


cdef inline uint64_t hash_values(uint64_t hash, const Value* values, int count) noexcept nogil:
    cdef int i
    for i in range(count):
        hash = hash_value(hash, values[i])
    return hash


cdef inline double real_of(uint64_t bits, int field_type) noexcept nogil:
    cdef float narrow = 0
    cdef double wide = 0
    if field_type == FLOAT:
        memcpy(&narrow, &bits, 4)
        return narrow
    memcpy(&wide, &bits, 8)
    return wide


cdef inline uint64_t integer_bits(int64_t number, int field_type) noexcept nogil:
    # NULL_BITS if the field cannot hold the number: its least value stands for null.
    cdef uint64_t bits = zigzag(number)
    return NULL_BITS if field_type == INT and bits >= 0xffffffffULL else bits


cdef inline uint64_t real_bits(double number, int field_type) noexcept nogil:
    # NULL_BITS if the field cannot hold the number. All NaNs become the standard one.
    cdef uint64_t wide = 0x7ff8000000000000ULL
    cdef uint32_t narrow = 0x7fc00000
    cdef float rounded = <float>number
    if number == number:
        memcpy(&wide, &number, 8)
        memcpy(&narrow, &rounded, 4)
    if field_type == DOUBLE:
        return wide
    # Without its sign, that is infinity: the number was too large, unless it was infinite itself.
    return NULL_BITS if narrow << 1 == 0xff000000U and rounded != number else narrow


cdef object to_value(object given, int field_type, Value* value)
cdef object from_value(Value value, int field_type)


# Hollow stores text by UTF-16 unit, each in groups of seven bits, most significant first.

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
