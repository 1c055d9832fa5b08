from libc.stdint cimport uint32_t

from corrie.engine.base.memory cimport Buffer, as32
from corrie.engine.base.sorting cimport first_not_below


cdef struct Rows:
    const uint32_t* rows
    uint32_t count


cdef Buffer build_postings(Buffer pairs)


cdef inline Rows rows_under(Buffer postings, uint32_t key) noexcept nogil:
    cdef uint32_t key_count = as32(postings)[0]
    cdef const uint32_t* keys = as32(postings) + 1
    cdef const uint32_t* starts = keys + key_count
    cdef size_t at = first_not_below(keys, key_count, key)
    if at == key_count or keys[at] != key:
        return Rows(NULL, 0)
    return Rows(starts + key_count + 1 + starts[at], starts[at + 1] - starts[at])
