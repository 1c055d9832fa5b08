from libc.stdint cimport uint32_t

from corrie.engine.base.values cimport Value
from corrie.engine.indexes.paths cimport Paths


cdef uint32_t hash_key_values(const Value* key, Paths paths) noexcept nogil


cdef inline uint32_t mix(uint32_t code) noexcept nogil:
    code = ~code + (code << 15)
    code ^= code >> 12
    code += code << 2
    code ^= code >> 4
    code *= 2057
    return code ^ code >> 16
