from libc.stdint cimport uint32_t, uint64_t

from corrie.engine.base.bits cimport prefetch
from corrie.engine.base.memory cimport Buffer


cdef extern from *:
    const uint32_t NOTHING "UINT32_MAX"


cdef struct Slots:
    uint64_t* entries   # hash << 32 | number + 1, or 0 if free
    uint32_t mask
    int shift


cdef class SlotTable:
    cdef Slots slots
    cdef readonly Buffer entries
    cdef size_t count

    cdef int make_room(self, size_t more) except -1 nogil
    cdef int add(self, uint32_t hash, uint32_t number) except -1 nogil
    cdef void remove(self, uint32_t hash, uint32_t number) noexcept nogil
    cdef int put(self, uint32_t ordinal, uint32_t number) except -1 nogil


cdef inline uint32_t home(const Slots* slots, uint32_t hash) noexcept nogil:
    return hash >> slots.shift


cdef inline uint32_t probe(const Slots* slots, uint32_t hash, uint32_t* at) noexcept nogil:
    # The next number stored under `hash`, or NOTHING. Start with `at` at the hash's home.
    cdef uint64_t entry
    while True:
        entry = slots.entries[at[0]]
        if entry == 0:
            return NOTHING
        at[0] = (at[0] + 1) & slots.mask
        if entry >> 32 == hash:
            return <uint32_t>entry - 1


cdef inline uint32_t scatter(uint32_t ordinal) noexcept nogil:
    # No two ordinals share a result, so a table keyed by ordinal needs no comparison.
    return ordinal * 0x9e3779b1U


cdef inline uint32_t get(const Slots* slots, uint32_t ordinal) noexcept nogil:
    cdef uint32_t at = home(slots, scatter(ordinal))
    return probe(slots, scatter(ordinal), &at)


cdef inline void prefetch_home(const Slots* slots, uint32_t hash) noexcept nogil:
    prefetch(slots.entries + home(slots, hash))
