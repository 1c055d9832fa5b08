"""Putting records in order, or finding the first few without sorting the rest.

Each record gets one term for all the keys, which ends in its ordinal, so no two are equal. When
only a few are wanted, the worst of the best so far turns most others away by their first key alone.
"""

cimport cython
from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy

from corrie.engine.base.gil cimport release_gil_if_long
from corrie.engine.base.memory cimport Buffer, as32, as64, count32, extend, pointers_to, push64
from corrie.engine.base.values cimport Value
from corrie.engine.indexes.number_terms cimport append_rank
from corrie.engine.indexes.paths cimport read_key
from corrie.engine.indexes.terms cimport TermList, open_terms
from corrie.engine.queries.operands cimport HAS_TERM, IS_NAN, IS_NULL, MAX_FIELDS, Operand
from corrie.engine.storage.block cimport Row, prefetch_row
from corrie.engine.storage.dataset cimport Dataset
from corrie.engine.storage.stack cimport Stack, locate

from corrie.engine.indexes.value_terms import NAN, NULL as NULL_TERM


cdef enum:
    MAX_HEAP_RECORDS = 1024
    HEAP_TERM_BYTES = 64  # A guess, which spares the buffer its first few moves.
    AHEAD_RECORDS = 8


@cython.final
cdef class SortKey:
    cdef Operand operand
    cdef Buffer given  # Without an operand: for each record, what was found and then its term.
    cdef Buffer ends
    cdef Buffer scratch
    cdef bint is_descending

    @staticmethod
    def stored(Operand operand, bint is_descending):
        cdef SortKey key = SortKey()
        key.operand, key.is_descending, key.scratch = operand, is_descending, Buffer()
        return key

    @staticmethod
    def computed(terms, bint is_descending):
        """`terms` are those of `value_terms`, one for each record to be sorted."""
        cdef SortKey key = SortKey()
        cdef bytes term
        key.given, key.ends, key.is_descending = Buffer(), Buffer(8), is_descending
        for term in terms:
            found = IS_NULL if term == NULL_TERM else IS_NAN if term == NAN else HAS_TERM
            extend(key.given, 1)[0] = found
            memcpy(extend(key.given, len(term)), <const char*>term, len(term))
            push64(key.ends, key.given.size)
        return key

    cdef int append(self, const Stack* stacks, Row row, size_t at, Buffer out) except -1 nogil:
        """A null or a NaN comes last in either direction."""
        cdef Value[MAX_FIELDS] values
        cdef size_t i, start = out.size
        cdef uint64_t begin
        cdef int found
        extend(out, 1)
        if self.operand is None:
            begin = as64(self.ends)[at]
            found = self.given.data[begin]
            append_closed(self.given.data + begin + 1, as64(self.ends)[at + 1] - begin - 1, out)
        else:
            read_key(stacks, row, self.operand.paths, values)
            if self.operand.has_fixed_size:
                found = self.operand.append_term(values, out)
            else:
                self.scratch.size = 0
                found = self.operand.append_term(values, self.scratch)
                append_closed(self.scratch.data, self.scratch.size, out)
        out.data[start] = found
        if self.is_descending:
            for i in range(start + 1, out.size):
                out.data[i] ^= 0xff
        return 0


cdef inline int append_closed(const uint8_t* term, size_t size, Buffer out) except -1 nogil:
    """Ends it with two zeros and marks its own, so that no term is the start of another."""
    cdef uint8_t* at = extend(out, 2 * size + 2)
    cdef size_t i
    for i in range(size):
        at[0], at[1] = term[i], 1
        at += 1 + (term[i] == 0)
    at[0] = at[1] = 0
    out.size = at + 2 - out.data
    return 0


def sort(Dataset data, type_name, Buffer ordinals, list keys, limit):
    """The first `limit` of the records, or all of them."""
    cdef Sorting sorting = Sorting(data, type_name, ordinals, keys)
    cdef size_t count = count32(ordinals), wanted = count if limit is None else min(count, limit)
    return sorting.by_heap(wanted) if 0 < wanted <= MAX_HEAP_RECORDS else sorting.by_radix(wanted)


cdef struct Entry:
    size_t start  # of its term
    uint32_t size
    uint32_t ordinal


@cython.final
cdef class Sorting:
    cdef Dataset data
    cdef const Stack* stack
    cdef Buffer ordinals
    cdef Buffer keys  # Borrowed from the caller's list.
    cdef TermList terms

    def __init__(self, Dataset data, type_name, Buffer ordinals, list keys):
        self.data, self.ordinals, self.terms = data, ordinals, TermList()
        self.stack = data.stacks + <int>data.layouts.by_name[type_name].number
        self.keys = pointers_to(keys)

    cdef Buffer by_radix(self, size_t wanted):
        cdef size_t at
        cdef Entry entry
        release_gil_if_long(count32(self.ordinals))
        with nogil:
            for at in range(count32(self.ordinals)):
                self.write_term(at, NULL, &entry)
                self.terms.add(entry.start, entry.ordinal)
        cdef Buffer part = self.terms.finish(), found = Buffer(4 * wanted)
        memcpy(found.data, open_terms(part).rows, found.size)
        return found

    cdef Buffer by_heap(self, size_t wanted):
        """The heap has the best so far, and the worst of those on top."""
        cdef Buffer found = Buffer(4 * wanted), entries = Buffer(wanted * sizeof(Entry))
        cdef Entry* heap = <Entry*>entries.data
        cdef Entry entry
        cdef size_t at
        release_gil_if_long(count32(self.ordinals))
        with nogil:
            self.terms.text.reserve(HEAP_TERM_BYTES * wanted)
            for at in range(wanted):
                self.write_term(at, NULL, heap + at)
            for at in reversed(range(wanted // 2)):
                self.sift_down(heap, wanted, at, heap[at])
            for at in range(wanted, count32(self.ordinals)):
                if self.write_term(at, heap, &entry):
                    self.sift_down(heap, wanted, 0, entry)
            for at in reversed(range(wanted)):
                as32(found)[at] = heap[0].ordinal
                self.sift_down(heap, at, 0, heap[at])
        return found

    cdef inline bint write_term(self, size_t at, const Entry* last, Entry* entry) except -1 nogil:
        """Gives up, and says so, as soon as the record is known to come after `last`."""
        cdef size_t i, key_count = self.keys.size // sizeof(void*)
        entry[0] = Entry(self.terms.text.size, 0, as32(self.ordinals)[at])
        if at + AHEAD_RECORDS < count32(self.ordinals):
            prefetch_row(locate(self.stack, as32(self.ordinals)[at + AHEAD_RECORDS]))
        cdef Row row = locate(self.stack, entry.ordinal)
        for i in range(key_count + 1):
            if i < key_count:
                (<SortKey>(<void**>self.keys.data)[i]).append(
                    self.data.stacks, row, at, self.terms.text
                )
            else:
                append_rank(self.terms.text, entry.ordinal)
            entry.size = self.terms.text.size - entry.start
            if last != NULL and self.is_after(entry, last):
                self.terms.text.size = entry.start
                return False
        return True

    cdef inline bint is_after(self, const Entry* one, const Entry* other) noexcept nogil:
        cdef const uint8_t* text = self.terms.text.data
        return memcmp(text + one.start, text + other.start, min(one.size, other.size)) > 0

    cdef void sift_down(self, Entry* heap, size_t count, size_t at, Entry entry) noexcept nogil:
        cdef size_t child = 2 * at + 1
        while child < count:
            child += child + 1 < count and self.is_after(heap + child + 1, heap + child)
            if not self.is_after(heap + child, &entry):
                break
            heap[at], at, child = heap[child], child, 2 * child + 1
        heap[at] = entry
