from libc.stdint cimport int64_t, uint8_t

from corrie.stream.core.cells cimport Cell


cdef enum:
    SPELT_CHARS = 32


cdef Cell guess(Cell text) noexcept nogil
cdef Cell to_integer(Cell cell, bint must_be_whole) noexcept nogil
cdef Cell to_real(Cell cell) noexcept nogil
cdef Cell to_boolean(Cell cell) noexcept nogil
cdef Cell to_time(Cell cell, int64_t unit_nanos) noexcept nogil
cdef Cell to_text(Cell cell, uint8_t* into) noexcept nogil
cdef Cell to_route(Cell cell, uint8_t* into) noexcept nogil
