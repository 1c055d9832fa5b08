from libc.stdint cimport int64_t, uint8_t

from corrie.stream.kernels.cells cimport (
    FIRST_MICROS, INT, LAST_MICROS, TIME, Cell, make, mul_overflows,
)

cdef enum:
    FORMATTED_CHARS = 32


cdef Cell guess(Cell text) noexcept nogil
cdef Cell to_integer(Cell cell, bint must_be_whole) noexcept nogil
cdef Cell to_real(Cell cell) noexcept nogil
cdef Cell to_decimal(Cell cell) noexcept nogil
cdef Cell to_weight(Cell cell) noexcept nogil
cdef Cell to_boolean(Cell cell) noexcept nogil
cdef Cell to_time(Cell cell, int64_t unit_nanos) noexcept nogil
cdef Cell to_text(Cell cell, uint8_t* into) noexcept nogil
cdef Cell to_route(Cell cell, uint8_t* into) noexcept nogil


cdef inline Cell epoch_time(Cell cell, int64_t unit_nanos) noexcept nogil:
    # This is `to_time` with the usual case, an integer, inlined.
    cdef int64_t micros = 0
    if cell.kind == INT and unit_nanos >= 1000:
        if not mul_overflows(cell.integer, unit_nanos // 1000, &micros):
            if FIRST_MICROS <= micros <= LAST_MICROS:
                return make(TIME, micros)
    return to_time(cell, unit_nanos)
