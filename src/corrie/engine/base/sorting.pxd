from libc.stdint cimport uint32_t, uint64_t


cdef size_t sort_unique32(uint32_t* numbers, size_t count) noexcept nogil
cdef size_t sort_unique64(uint64_t* numbers, size_t count) noexcept nogil


ctypedef fused Number:
    uint32_t
    uint64_t


cdef inline size_t first_not_below(
    const Number* numbers, size_t count, Number sought
) noexcept nogil:
    cdef size_t middle, low = 0
    while low < count:
        middle = (low + count) // 2
        if numbers[middle] < sought:
            low = middle + 1
        else:
            count = middle
    return low
