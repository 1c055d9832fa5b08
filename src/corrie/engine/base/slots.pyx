"""A hash table of 32-bit numbers under 32-bit hashes, with linear probing.

It stores no keys. Either the caller compares each candidate with the record that it names, or the
key is an ordinal, which `scatter` turns into a hash of its own.
"""

cimport cython
from libc.stdint cimport uint32_t, uint64_t

from corrie.engine.base.bits cimport bit_length
from corrie.engine.base.gil cimport release_gil_if_long
from corrie.engine.base.memory cimport Buffer, as64, count64


@cython.final
@cython.no_gc
cdef class SlotTable:
    def __init__(self, size_t expected=0, Buffer entries=None):
        """An empty table with room for `expected` numbers, or one over another's `entries`."""
        use(self, new_entries(capacity_for(expected)) if entries is None else entries)

    cdef int make_room(self, size_t more) except -1 nogil:
        if 8 * (self.count + more) > 5 * (<size_t>self.slots.mask + 1):
            with gil:
                grow(self, capacity_for(self.count + more))
        return 0

    cdef int add(self, uint32_t hash, uint32_t number) except -1 nogil:
        self.make_room(1)
        place(&self.slots, <uint64_t>hash << 32 | number + 1)
        self.count += 1
        return 0

    cdef void remove(self, uint32_t hash, uint32_t number) noexcept nogil:
        cdef uint64_t* entries = self.slots.entries
        cdef uint32_t mask = self.slots.mask, gap = home(&self.slots, hash)
        while entries[gap] != <uint64_t>hash << 32 | number + 1:
            if entries[gap] == 0:
                return
            gap = (gap + 1) & mask
        # Close the gap with each later entry that would otherwise be cut off from its home.
        cdef uint32_t at = (gap + 1) & mask
        while entries[at]:
            if (at - home(&self.slots, entries[at] >> 32)) & mask >= (at - gap) & mask:
                entries[gap] = entries[at]
                gap = at
            at = (at + 1) & mask
        entries[gap] = 0
        self.count -= 1

    cdef int put(self, uint32_t ordinal, uint32_t number) except -1 nogil:
        """Makes `get(ordinal)` give `number`."""
        cdef uint32_t before = get(&self.slots, ordinal)
        if before != NOTHING:
            self.remove(scatter(ordinal), before)
        return self.add(scatter(ordinal), number)


cdef size_t capacity_for(size_t count) noexcept nogil:
    """A power of two. A table is never more than 5/8 full, so every probe meets a free slot."""
    return <size_t>1 << max(bit_length(count * 8 // 5), 2)


cdef Buffer new_entries(size_t capacity):
    return Buffer(8 * capacity) if capacity < 4096 else Buffer.scattered(8 * capacity)


cdef void use(SlotTable table, Buffer entries) noexcept:
    table.entries = entries
    # The shift leaves as many of a hash's top bits as it takes to number the slots.
    table.slots = Slots(as64(entries), count64(entries) - 1, 33 - bit_length(count64(entries)))


cdef int grow(SlotTable table, size_t capacity) except -1:
    cdef Buffer old = table.entries
    cdef size_t i
    use(table, new_entries(capacity))
    release_gil_if_long(count64(old))
    with nogil:
        for i in range(count64(old)):
            if as64(old)[i]:
                place(&table.slots, as64(old)[i])
    return 0


cdef inline void place(Slots* slots, uint64_t entry) noexcept nogil:
    cdef uint32_t at = home(slots, entry >> 32)
    while slots.entries[at]:
        at = (at + 1) & slots.mask
    slots.entries[at] = entry
