# Little-endian bit strings. Every read may touch the 16 bytes from its offset on.

from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcpy


cdef extern from * nogil:
    """
    /* Without the asm, gcc drops calls to any function that does nothing but prefetch. */
    #define corrie_prefetch(at) do { __builtin_prefetch(at); __asm__ volatile(""); } while (0)
    """
    void prefetch "corrie_prefetch"(const void* address)
    int leading_zeros "__builtin_clzll"(uint64_t word)
    int count_ones "__builtin_popcountll"(uint64_t word)
    uint64_t swap_bytes "__builtin_bswap64"(uint64_t word)
    uint8_t atomic_or "__sync_fetch_and_or"(uint8_t* byte, uint8_t bits)


cdef inline uint64_t load_word(const uint8_t* data) noexcept nogil:
    cdef uint64_t word = 0
    memcpy(&word, data, 8)
    return word


cdef inline uint64_t ones(int width) noexcept nogil:
    return ~<uint64_t>0 >> (64 - width) if width else 0


cdef inline int bit_length(uint64_t number) noexcept nogil:
    return 64 - leading_zeros(number) if number else 0


cdef inline uint64_t read_bits(
    const uint8_t* data, uint64_t offset_bits, uint64_t mask
) noexcept nogil:
    cdef int shift = offset_bits & 7
    data += offset_bits >> 3
    cdef uint64_t word = load_word(data) >> shift
    if mask >> 56:
        word |= (<uint64_t>data[8] << 1) << (63 - shift)
    return word & mask


cdef inline void write_bits(uint8_t* data, uint64_t offset_bits, uint64_t value) noexcept nogil:
    # The bits must still be zero, and `data` aligned to a word.
    cdef uint64_t* word = <uint64_t*>data + (offset_bits >> 6)
    cdef int shift = offset_bits & 63
    word[0] |= value << shift
    word[1] |= (value >> 1) >> (63 - shift)


cdef inline bint get_bit(const uint8_t* data, uint64_t index) noexcept nogil:
    return (data[index >> 3] >> (index & 7)) & 1


cdef inline void set_bit(uint8_t* data, uint64_t index) noexcept nogil:
    data[index >> 3] |= 1 << (index & 7)


cdef inline uint64_t word_bytes(uint64_t bits) noexcept nogil:
    # The size of the whole words that hold this many bits.
    return (bits + 63) // 64 * 8


cdef inline uint64_t zigzag(int64_t number) noexcept nogil:
    return (<uint64_t>number << 1) ^ <uint64_t>(number >> 63)


cdef inline int64_t unzigzag(uint64_t bits) noexcept nogil:
    return <int64_t>(bits >> 1) ^ -<int64_t>(bits & 1)
