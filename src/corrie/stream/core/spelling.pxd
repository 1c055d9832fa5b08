from libc.stdint cimport int64_t, uint8_t


cdef extern from *:
    # The years 1 to 9999, less a margin for the zones' offsets.
    const int64_t FIRST_MICROS "(-62135424000000000LL)"
    const int64_t LAST_MICROS "253402128000000000LL"


cdef enum:
    TIME_CHARS = 27


cdef int64_t days_from_civil(int64_t year, int64_t month, int64_t day) noexcept nogil
cdef bint read_time(const uint8_t* text, size_t size, int64_t* micros) noexcept nogil
cdef size_t write_time(int64_t micros, uint8_t* text, bint with_fraction) noexcept nogil
cdef bint is_text(const uint8_t* text, size_t size) noexcept nogil
cdef bint is_plain_ascii(const uint8_t* text, size_t size) noexcept nogil
