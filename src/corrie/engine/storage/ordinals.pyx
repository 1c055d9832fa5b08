"""Lists of ordinals: buffers of ascending 32-bit numbers, and the forms that blobs give them."""

from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from corrie.engine.base.bits cimport bit_length, count_ones, set_bit, word_bytes
from corrie.engine.base.gil cimport release_gil_if_long
from corrie.engine.base.memory cimport (
    Buffer, as32, as64, count32, count64, extend, pointers_to, push32,
)
from corrie.engine.base.sorting cimport first_not_below, sort_unique32
from corrie.engine.storage.layout cimport MAX_ORDINALS

from corrie.errors import BlobError


def of(numbers):
    cdef Buffer ordinals = Buffer()
    for number in numbers:
        push32(ordinals, number)
    return ordinals


def listed(Buffer ordinals):
    cdef size_t i
    return [as32(ordinals)[i] for i in range(count32(ordinals))]


def count(Buffer ordinals):
    return count32(ordinals)


def limit(Buffer ordinals):
    """One more than the largest, or 0."""
    return as32(ordinals)[count32(ordinals) - 1] + 1 if ordinals.size else 0


def between(Buffer ordinals, size_t start, size_t stop):
    """Those at the positions from `start` up to but not including `stop`."""
    stop = min(stop, count32(ordinals))
    if start == 0 and stop == count32(ordinals):
        return ordinals
    cdef Buffer part = Buffer(4 * (stop - min(start, stop)))
    memcpy(part.data, as32(ordinals) + min(start, stop), part.size)
    return part


def concatenate(lists):
    cdef Buffer part, joined = Buffer()
    parts = list(lists)
    joined.reserve(sum([part.size for part in parts]))
    for part in parts:
        release_gil_if_long(part.size // 64)
        with nogil:
            memcpy(extend(joined, part.size), part.data, part.size)
    return joined


def union(lists):
    cdef Buffer joined = concatenate(lists)
    release_gil_if_long(count32(joined))
    with nogil:
        joined.size = 4 * sort_unique32(as32(joined), count32(joined))
    return joined


def also_in(Buffer ordinals, Buffer others):
    """Those of `ordinals` that `others` has too, in the same order. Neither need ascend."""
    cdef Buffer known = union([others]), kept = Buffer()
    cdef size_t i, at
    release_gil_if_long(count32(ordinals))
    with nogil:
        for i in range(count32(ordinals)):
            at = first_not_below(as32(known), count32(known), as32(ordinals)[i])
            if at < count32(known) and as32(known)[at] == as32(ordinals)[i]:
                push32(kept, as32(ordinals)[i])
    return kept


def by_shard(Buffer ordinals, uint32_t shard_count):
    if shard_count == 1:
        return [ordinals]
    shards = [Buffer() for _ in range(shard_count)]
    cdef Buffer borrowed = pointers_to(shards)
    cdef void** outs = <void**>borrowed.data
    cdef size_t i
    release_gil_if_long(count32(ordinals))
    with nogil:
        for i in range(count32(ordinals)):
            push32(<Buffer>outs[as32(ordinals)[i] & (shard_count - 1)], as32(ordinals)[i])
    return shards


def to_bitmap(Buffer ordinals):
    cdef Buffer bitmap = Buffer(word_bytes(limit(ordinals)))
    cdef size_t i
    release_gil_if_long(count32(ordinals))
    with nogil:
        for i in range(count32(ordinals)):
            set_bit(bitmap.data, as32(ordinals)[i])
    return bitmap


def measure_bitmap(Buffer bitmap):
    """How many bits are set, and one more than the highest of them."""
    cdef size_t i, set_count = 0, end = 0
    release_gil_if_long(count64(bitmap))
    with nogil:
        for i in range(count64(bitmap)):
            if as64(bitmap)[i]:
                set_count += count_ones(as64(bitmap)[i])
                end = 64 * i + bit_length(as64(bitmap)[i])
    return set_count, end


def to_gaps(Buffer ordinals, uint32_t shard_count):
    """The ordinals of one shard as a delta lists them: the differences between their slots."""
    cdef Buffer gaps = Buffer()
    cdef uint32_t gap, slot = 0
    cdef size_t i
    cdef int shift
    release_gil_if_long(count32(ordinals))
    with nogil:
        for i in range(count32(ordinals)):
            gap = as32(ordinals)[i] // shard_count - slot
            slot += gap
            for shift in range((bit_length(gap) - 1) // 7 * 7, 0, -7):
                extend(gaps, 1)[0] = 0x80 | (gap >> shift) & 0x7f
            extend(gaps, 1)[0] = gap & 0x7f
    return gaps


def from_gaps(Buffer gaps, uint32_t shard, uint32_t shard_count):
    cdef Buffer ordinals = Buffer()
    cdef uint64_t gap = 0, slot = 0
    cdef uint8_t byte = 0
    cdef size_t i
    release_gil_if_long(gaps.size)
    with nogil:
        for i in range(gaps.size):
            byte = gaps.data[i]
            gap = gap << 7 | byte & 0x7f
            if (slot + gap) * shard_count + shard >= MAX_ORDINALS:
                with gil:
                    raise BlobError("an ordinal is 2**29 or more")
            if byte < 0x80:
                if gap == 0 and ordinals.size:
                    with gil:
                        raise BlobError("an ordinal is listed twice")
                slot += gap
                gap = 0
                push32(ordinals, slot * shard_count + shard)
    if byte & 0x80:
        raise BlobError("a list of ordinals ends in the middle of one")
    return ordinals
