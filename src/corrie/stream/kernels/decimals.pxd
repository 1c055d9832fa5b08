from corrie.stream.kernels.cells cimport Cell, wide


cdef bint read_decimal(Cell text, Cell* decimal) noexcept nogil
cdef Cell multiplied(wide a, wide b) noexcept nogil
cdef Cell rounded_to(wide billionths, double places) noexcept nogil
