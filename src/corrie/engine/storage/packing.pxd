from libc.stdint cimport uint32_t, uint64_t

from corrie.engine.base.values cimport Value
from corrie.engine.storage.block cimport Block


cdef int append_fields(Block block, const Value* values) except -1 nogil
cdef int append_entries(
    Block block, const uint32_t* entries, uint64_t entry_count, uint64_t size
) except -1 nogil
