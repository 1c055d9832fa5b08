from libc.stdint cimport uint32_t, uint64_t

from corrie.engine.block cimport Block
from corrie.engine.values cimport Value


cdef int append_fields(Block block, const Value* values) except -1 nogil
cdef int append_entries(
    Block block, const uint32_t* entries, uint64_t entry_count, uint64_t size
) except -1 nogil
