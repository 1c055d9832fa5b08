from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.string cimport memcmp

from corrie.engine.base.memory cimport Buffer, as64


cdef struct Term:
    const uint8_t* data
    size_t size


cdef struct Terms:
    size_t count
    const uint64_t* ends    # of each term's bytes, after a 0
    const uint32_t* starts  # of each term's rows, and then their number
    const uint32_t* rows
    const uint8_t* text


cdef class TermList:
    cdef Buffer text
    cdef Buffer entries

    cdef int add(self, size_t start, uint32_t row) except -1 nogil
    cdef Buffer finish(self)


cdef inline Terms open_terms(Buffer part) noexcept nogil:
    cdef size_t count = as64(part)[0]
    cdef const uint32_t* starts = <const uint32_t*>(as64(part) + count + 2)
    cdef const uint32_t* rows = starts + count + 1
    return Terms(count, as64(part) + 1, starts, rows, <const uint8_t*>(rows + starts[count]))


cdef inline Term term_at(const Terms* terms, size_t index) noexcept nogil:
    return Term(terms.text + terms.ends[index], terms.ends[index + 1] - terms.ends[index])


cdef inline int compare_terms(Term a, Term b) noexcept nogil:
    cdef int order = memcmp(a.data, b.data, min(a.size, b.size))
    return order if order else (a.size > b.size) - (a.size < b.size)
