"""Postings: for each 32-bit key, the rows of a segment that have it, in one flat buffer.

The buffer holds the number of keys, the keys in order, where each key's rows start, and the rows.
"""

from libc.stdint cimport uint32_t, uint64_t

from corrie.engine.base.gil cimport release_gil_if_long
from corrie.engine.base.memory cimport Buffer, as32, as64, count64
from corrie.engine.base.sorting cimport sort_unique64

from corrie.errors import UsageError


cdef Buffer build_postings(Buffer pairs):
    """Each of `pairs` is key << 32 | row, in any order. They are used up."""
    cdef const uint64_t* sorted_pairs = as64(pairs)
    cdef size_t i, count, key_count = 0, at = 0
    release_gil_if_long(count64(pairs))
    with nogil:
        count = sort_unique64(as64(pairs), count64(pairs))
        for i in range(count):
            key_count += i == 0 or sorted_pairs[i] >> 32 != sorted_pairs[i - 1] >> 32
    if count >> 32:
        raise UsageError(f"an index cannot hold {count:,} entries; choose a path with fewer values")
    cdef Buffer postings = Buffer(4 * (2 + 2 * key_count + count))
    cdef uint32_t* keys = as32(postings) + 1
    cdef uint32_t* starts = keys + key_count
    cdef uint32_t* rows = starts + key_count + 1
    as32(postings)[0], starts[key_count] = key_count, count
    release_gil_if_long(count)
    with nogil:
        for i in range(count):
            if i == 0 or sorted_pairs[i] >> 32 != sorted_pairs[i - 1] >> 32:
                keys[at], starts[at] = sorted_pairs[i] >> 32, i
                at += 1
            rows[i] = <uint32_t>sorted_pairs[i]
    return postings
