from libc.stdint cimport uint8_t


cdef struct SpillFile:
    uint8_t* data  # NULL if there is no file
    int descriptor


cdef void count_private(Py_ssize_t change_bytes) noexcept nogil
cdef SpillFile spill_if_due(size_t size, bint is_scattered) noexcept nogil
cdef uint8_t* extend_spilled(SpillFile file, size_t size, size_t new_size) noexcept nogil
cdef void unmap_spilled(uint8_t* data, size_t size) noexcept nogil
