"""Sorted terms, each with its rows, in one flat buffer: a segment's part of an ordered index.

A term is bytes that sort as its value does. The buffer holds the number of terms, where each
term's bytes end, where its rows start, the rows, and the bytes.
"""

cimport cython
from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from corrie.engine.base.gil cimport release_gil_if_long
from corrie.engine.base.memory cimport Buffer, as64, extend
from corrie.engine.base.sorting cimport sort_unique64

from corrie.errors import UsageError


cdef struct Entry:
    uint64_t start
    uint32_t size
    uint32_t row


cdef struct Group:
    size_t start
    size_t end
    size_t depth


@cython.final
cdef class TermList:
    def __init__(self):
        self.text, self.entries = Buffer(), Buffer()

    cdef int add(self, size_t start, uint32_t row) except -1 nogil:
        """The term is all that has been put in `text` from `start` on."""
        (<Entry*>extend(self.entries, sizeof(Entry)))[0] = Entry(start, self.text.size - start, row)
        return 0

    cdef Buffer finish(self):
        cdef size_t i, count = self.entries.size // sizeof(Entry), term_count = 0, text_bytes = 0
        if count >> 32:
            raise UsageError(f"an index cannot hold {count:,} entries")
        cdef Buffer order = Buffer(8 * count), groups = Buffer()
        release_gil_if_long(4 * count)
        with nogil:
            sort(self, as64(order), count, groups)
            for i in range(count):
                if is_new_term(self, as64(order), i):
                    term_count += 1
                    text_bytes += term_of(self, as64(order)[i]).size
        cdef Buffer part = Buffer(8 * (term_count + 2) + 4 * (term_count + 1 + count) + text_bytes)
        release_gil_if_long(count)
        with nogil:
            write(self, as64(order), count, term_count, part)
        return part


cdef inline const Entry* entry_of(TermList terms, uint64_t number) noexcept nogil:
    return <const Entry*>terms.entries.data + <uint32_t>number


cdef inline Term term_of(TermList terms, uint64_t number) noexcept nogil:
    return Term(terms.text.data + entry_of(terms, number).start, entry_of(terms, number).size)


cdef inline bint is_new_term(TermList terms, const uint64_t* order, size_t i) noexcept nogil:
    return i == 0 or compare_terms(term_of(terms, order[i - 1]), term_of(terms, order[i])) != 0


cdef int sort(TermList terms, uint64_t* order, size_t count, Buffer groups) except -1 nogil:
    """Three bytes at a time, as numbers. Terms that agree form a group for the next three."""
    cdef size_t i, start
    cdef Group group = Group(0, count, 0)
    for i in range(count):
        order[i] = i
    (<Group*>extend(groups, sizeof(Group)))[0] = group
    while groups.size:
        groups.size -= sizeof(Group)
        group = (<Group*>(groups.data + groups.size))[0]
        for i in range(group.start, group.end):
            order[i] = digits(term_of(terms, order[i]), group.depth) << 32 | <uint32_t>order[i]
        sort_unique64(order + group.start, group.end - group.start)
        start = group.start
        for i in range(group.start + 1, group.end + 1):
            if i == group.end or order[i] >> 32 != order[start] >> 32:
                # Several terms, with bytes left beyond these three.
                if i - start > 1 and (order[start] >> 32) & 0xff > 3:
                    (<Group*>extend(groups, sizeof(Group)))[0] = Group(start, i, group.depth + 3)
                start = i
    return 0


cdef inline uint64_t digits(Term term, size_t depth) noexcept nogil:
    # Three bytes, and then how many are left, so that a term sorts before its extensions.
    cdef uint64_t number = 0
    cdef size_t at
    for at in range(depth, depth + 3):
        number = number << 8 | (term.data[at] if at < term.size else 0)
    return number << 8 | min(term.size - depth, <size_t>4)


cdef void write(
    TermList terms, const uint64_t* order, size_t count, size_t term_count, Buffer part
) noexcept nogil:
    cdef uint64_t* ends = as64(part) + 1
    cdef uint32_t* starts = <uint32_t*>(ends + term_count + 1)
    cdef uint32_t* rows = starts + term_count + 1
    cdef uint8_t* text = <uint8_t*>(rows + count)
    cdef size_t i, at = 0
    cdef Term term
    as64(part)[0], starts[term_count] = term_count, count
    for i in range(count):
        if is_new_term(terms, order, i):
            term = term_of(terms, order[i])
            memcpy(text + ends[at], term.data, term.size)
            starts[at], ends[at + 1] = i, ends[at] + term.size
            at += 1
        rows[i] = entry_of(terms, order[i]).row
