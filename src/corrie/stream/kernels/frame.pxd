from libc.stdint cimport int64_t, uint32_t

from corrie.engine.base.memory cimport Buffer
from corrie.stream.kernels.cells cimport Cell


cdef class Frame:
    cdef Buffer steps
    cdef Buffer cells
    cdef Buffer columns
    cdef Buffer kinds
    cdef list held
    cdef size_t step_count
    cdef public int64_t latest_micros

    cdef int run(self, size_t rows) except -1 nogil
    cdef Cell* writable(self, size_t node, size_t rows) noexcept nogil


cdef inline Cell* column(Frame frame, size_t node) noexcept nogil:
    return (<Cell**>frame.columns.data)[node]


cdef inline uint32_t kinds_in(Frame frame, size_t node) noexcept nogil:
    return (<uint32_t*>frame.kinds.data)[node]
