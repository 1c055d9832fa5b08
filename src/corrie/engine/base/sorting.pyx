"""Sorting numbers in place, by radix from the top byte down: linear time, and no spare memory."""

from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memset

from corrie.engine.base.bits cimport bit_length


cdef enum:
    FEW = 48


cdef size_t sort_unique32(uint32_t* numbers, size_t count) noexcept nogil:
    """Sorts, moves each distinct number to the front once, and returns how many there are."""
    sort(numbers, count)
    return unique(numbers, count)


cdef size_t sort_unique64(uint64_t* numbers, size_t count) noexcept nogil:
    sort(numbers, count)
    return unique(numbers, count)


cdef size_t unique(Number* numbers, size_t count) noexcept nogil:
    cdef size_t i, kept = 0
    for i in range(count):
        if kept == 0 or numbers[i] != numbers[kept - 1]:
            numbers[kept] = numbers[i]
            kept += 1
    return kept


cdef void sort(Number* numbers, size_t count) noexcept nogil:
    if count <= FEW:
        insertion_sort(numbers, count)
        return
    cdef Number differing = 0
    cdef bint is_sorted = True
    cdef size_t i
    for i in range(1, count):
        differing |= numbers[i] ^ numbers[0]
        is_sorted &= numbers[i - 1] <= numbers[i]
    if not is_sorted:
        sort_by_byte(numbers, count, max(bit_length(differing) - 8, 0))


cdef void sort_by_byte(Number* numbers, size_t count, int shift) noexcept nogil:
    cdef size_t[256] heads, ends
    cdef size_t i, start = 0
    cdef int digit, home
    cdef Number number
    memset(ends, 0, sizeof(ends))
    for i in range(count):
        ends[(numbers[i] >> shift) & 255] += 1
    for digit in range(256):
        heads[digit] = start
        start += ends[digit]
        ends[digit] = start
    # Each swap puts one number in its bucket for good. Sweeping a bucket, rather than chasing
    # what each swap displaces, lets the processor have many swaps under way at once.
    cdef bint is_done = False
    while not is_done:
        is_done = True
        for digit in range(256):
            for i in range(heads[digit], ends[digit]):
                number = numbers[i]
                home = (number >> shift) & 255
                numbers[i] = numbers[heads[home]]
                numbers[heads[home]] = number
                heads[home] += 1
            is_done &= heads[digit] == ends[digit]
    start = 0
    for digit in range(256):
        sort(numbers + start, ends[digit] - start)
        start = ends[digit]


cdef inline void insertion_sort(Number* numbers, size_t count) noexcept nogil:
    cdef size_t i, at
    cdef Number number
    for i in range(1, count):
        number = numbers[i]
        at = i
        while at and numbers[at - 1] > number:
            numbers[at] = numbers[at - 1]
            at -= 1
        numbers[at] = number
