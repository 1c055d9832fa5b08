from libc.stdint cimport uint32_t, uint64_t

from corrie.engine.base.memory cimport Buffer
from corrie.engine.base.values cimport Value
from corrie.engine.indexes.paths cimport MAX_PATHS
from corrie.engine.storage.block cimport Row
from corrie.engine.storage.dataset cimport Dataset
from corrie.engine.storage.stack cimport Stack


cdef struct Move:
    int source      # the move that it starts from; move 0 is the record itself
    int kind
    int position    # a field, or 0 for an entry's key and 1 for its value
    int target
    # Where the walk now stands.
    Row row
    uint64_t number  # the row's ordinal, or the index of an entry


cdef struct Leaf:
    int source
    int position


ctypedef int (*Visit)(void* context, const Value* values, uint32_t selected) except -1 nogil


cdef class Walk:
    cdef Dataset data
    cdef const Stack* stack
    cdef Buffer buffer
    cdef Move* moves
    cdef int move_count
    cdef Leaf[MAX_PATHS] leaves
    cdef int[MAX_PATHS] types
    cdef int count
    cdef int selected

    cdef int run(self, Row row, uint32_t ordinal, Visit visit, void* context) except -1 nogil
