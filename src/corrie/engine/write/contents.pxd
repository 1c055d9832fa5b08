# Hashing and comparing the values of whole records, for interning. No such hash is ever stored.
#
# Most text is short, and a branch on its length would often be guessed wrong. So the last 16 bytes
# of a run are read as two words and masked. That needs every run to lie in a `Buffer`.

from libc.stdint cimport uint8_t, uint32_t, uint64_t

from corrie.engine.base.bits cimport load_word
from corrie.engine.base.values cimport Value, fold, same_bytes


cdef extern from *:
    """
    static const uint64_t corrie_ones_then_zeros[4] = {UINT64_MAX, UINT64_MAX, 0, 0};
    """
    const uint64_t* ONES_THEN_ZEROS "corrie_ones_then_zeros"


cdef inline uint32_t content_hash(const Value* values, int count) noexcept nogil:
    # A sum, so that no field waits for the hash of the one before it.
    cdef uint64_t hash, total = 0, salt = 0x13198a2e03707344ULL
    cdef int i
    for i in range(count):
        hash = fold(values[i].bits ^ salt, 0x9e3779b97f4a7c15ULL)
        if values[i].data != NULL:
            hash = hash_run(hash, values[i].data, values[i].bits)
        total += fold(hash, salt | 1)
        salt += 0xa4093822299f31d1ULL
    return fold(total, 0xd6e8feb86659fd93ULL) >> 32


cdef inline uint64_t hash_run(uint64_t hash, const uint8_t* data, size_t size) noexcept nogil:
    while size > 16:
        hash = hash_pair(hash, load_word(data), load_word(data + 8))
        data += 16
        size -= 16
    return hash_pair(hash, short_word(data, size, 0), short_word(data, size, 8))


cdef inline uint64_t hash_pair(uint64_t hash, uint64_t low, uint64_t high) noexcept nogil:
    return fold(low ^ hash, 0x9e3779b97f4a7c15ULL) + fold(high ^ hash, 0xd6e8feb86659fd93ULL)


cdef inline bint same_content(Value a, Value b) noexcept nogil:
    if a.bits != b.bits or a.data == NULL:
        return a.bits == b.bits
    if a.bits > 16:
        return same_bytes(a.data, b.data, a.bits)
    return not (
        short_word(a.data, a.bits, 0) ^ short_word(b.data, a.bits, 0)
        | short_word(a.data, a.bits, 8) ^ short_word(b.data, a.bits, 8)
    )


cdef inline uint64_t short_word(const uint8_t* data, size_t size, size_t at) noexcept nogil:
    # Of a run of at most 16 bytes, with zeros beyond its end.
    return load_word(data + at) & load_word(<const uint8_t*>ONES_THEN_ZEROS + 16 - size + at)
