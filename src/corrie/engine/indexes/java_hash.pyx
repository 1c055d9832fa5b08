"""The hashes that place members in the buckets of a set or map. Java looks them up by the same."""

from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from corrie.engine.base.bits cimport unzigzag
from corrie.engine.base.values cimport (
    BOOLEAN, BYTES, DOUBLE, FLOAT, INT, LONG, NULL_BITS, STRING, Value, next_unit,
)
from corrie.engine.indexes.paths cimport Paths


cdef uint32_t hash_key_values(const Value* key, Paths paths) noexcept nogil:
    cdef uint32_t hash = 0
    cdef int i
    for i in range(paths.count):
        hash = hash * 31 ^ mix(code_of(key[i], paths.paths[i].field_type))
    return hash


cdef uint32_t code_of(Value value, int field_type) noexcept nogil:
    """Java's `hashCode` of the value. A null float hashes as the NaN that stands for it."""
    cdef uint64_t bits = value.bits
    if bits == NULL_BITS:
        return 0x7fc00001 if field_type == FLOAT else 0x7ff80001 if field_type == DOUBLE else 0
    if field_type == STRING:
        return text_code(value)
    if field_type == BYTES:
        return murmur3(value.data, bits)
    if field_type == BOOLEAN:
        return 1231 if bits else 1237
    if field_type == INT or field_type == LONG:
        bits = unzigzag(bits)
    return bits ^ bits >> 32 if field_type == LONG or field_type == DOUBLE else bits


cdef uint32_t text_code(Value text) noexcept nogil:
    cdef const uint8_t* at = text.data
    cdef uint32_t code = 0
    while at < text.data + text.bits:
        code = code * 31 + next_unit(&at, text.data + text.bits)
    return code


cdef uint32_t murmur3(const uint8_t* data, size_t size) noexcept nogil:
    cdef uint32_t word = 0, hash = 0xeab524b9U
    cdef size_t at
    for at in range(size // 4):
        memcpy(&word, data + 4 * at, 4)
        hash = rotate(hash ^ scramble(word), 13) * 5 + 0xe6546b64U
    word = 0
    memcpy(&word, data + size // 4 * 4, size % 4)
    hash ^= scramble(word) ^ <uint32_t>size
    hash = (hash ^ hash >> 16) * 0x85ebca6bU
    hash = (hash ^ hash >> 13) * 0xc2b2ae35U
    return hash ^ hash >> 16


cdef inline uint32_t scramble(uint32_t word) noexcept nogil:
    return rotate(word * 0xcc9e2d51U, 15) * 0x1b873593U


cdef inline uint32_t rotate(uint32_t word, int count) noexcept nogil:
    return word << count | word >> (32 - count)
