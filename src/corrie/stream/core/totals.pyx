"""The second level: merging partial groups into the totals that a table holds.

A selection is a `Buffer` of the 32-bit indexes of some rows.
"""

from libc.stdint cimport INT64_MAX, INT64_MIN, int64_t, uint8_t, uint32_t, uint64_t

from corrie.engine.base.gil cimport release_gil_if_long
from corrie.engine.base.memory cimport Buffer, as32, as64, count32, push32
from corrie.engine.base.slots cimport NOTHING, prefetch_home
from corrie.stream.core.cells cimport INT, TEXT, Cell, make, text_cell
from corrie.stream.core.groups cimport (
    LOOK_AHEAD, Groups, Key, Row, find, find_or_append, key_at, put_part, row_at, slot_hash,
    take_part,
)


def everything(Groups groups):
    cdef Buffer selection = Buffer(4 * groups.count)
    cdef size_t i
    for i in range(groups.count):
        as32(selection)[i] = i
    return selection


def events_before(Groups groups, int64_t bucket):
    cdef int64_t events = 0
    cdef size_t i
    for i in range(groups.count):
        if row_at(groups, i).bucket < bucket:
            events += row_at(groups, i).events
    return events


def lacking(Groups totals, Groups partials, int64_t first, int64_t last):
    """The partials in the buckets from `first` to `last` that have no total, and their buckets."""
    cdef Buffer selection = Buffer()
    cdef set buckets = set()
    cdef size_t i
    cdef Key key
    for i in range(partials.count):
        key = key_at(partials, i)
        if first <= key.bucket <= last and find(totals, &key) == NOTHING:
            push32(selection, i)
            buckets.add(key.bucket)
    return selection, buckets


def admit(Groups totals, Groups partials, int64_t first, dict sizes, int64_t max_groups):
    """Makes a total for each new partial that its bucket has room for, and counts it in `sizes`.

    Returns the partials that found none.
    """
    cdef Buffer excess = Buffer()
    cdef int64_t size = 0, bucket = INT64_MIN
    cdef size_t i
    cdef Key key
    for i in range(partials.count):
        key = key_at(partials, min(i + LOOK_AHEAD, partials.count - 1))
        prefetch_home(&totals.table.slots, slot_hash(&key))
        key = key_at(partials, i)
        if key.bucket < first or find(totals, &key) != NOTHING:
            continue
        if key.bucket != bucket:
            if bucket != INT64_MIN:
                sizes[bucket] = size
            bucket, size = key.bucket, sizes.get(key.bucket, 0)
        if size < max_groups:
            totals.append(&key)
            size += 1
        else:
            push32(excess, i)
    if bucket != INT64_MIN:
        sizes[bucket] = size
    return excess


def absorb(Groups totals, Groups partials, int64_t first, int64_t stamp, Buffer changed):
    """Merges each partial that has a total, which is stamped and added to `changed` once."""
    cdef size_t i
    cdef uint32_t index
    cdef Key key
    release_gil_if_long(16 * partials.count if not partials.heap.objects else 0)
    with nogil:
        for i in range(partials.count):
            key = key_at(partials, i)
            index = find(totals, &key) if key.bucket >= first else NOTHING
            if index == NOTHING:
                continue
            totals.merge_row(index, partials, i)
            if row_at(totals, index).stamp != stamp:
                row_at(totals, index).stamp = stamp
                push32(changed, index)


def overflow_of(Groups partials, Buffer excess):
    """The excess, merged under the overflow key of each bucket. A boolean part keeps its value."""
    cdef Groups overflow = Groups(partials.accumulators)
    cdef Buffer words = Buffer()
    cdef const uint64_t* old
    cdef size_t i
    cdef Key key, other
    cdef Cell part
    for i in range(count32(excess)):
        key = key_at(partials, as32(excess)[i])
        words.reserve(8 * key.count)
        old, other = key.words, Key(key.bucket, as64(words), 0, 0)
        while old < key.words + key.count:
            part = take_part(&old)
            if part.kind == TEXT:
                part = text_cell(<const uint8_t*>b"(other)", 7)
            elif part.kind == INT:
                part = make(INT, INT64_MAX)
            put_part(&other, &part)
        overflow.merge_row(find_or_append(overflow, &other), partials, as32(excess)[i])
    return overflow


def trimmed(Groups totals, int64_t bucket, int64_t stamp):
    """A copy with the rows from that bucket or that stamp on, and the newest bucket left out."""
    cdef Groups kept = Groups(totals.accumulators)
    cdef int64_t newest_left_out = INT64_MIN
    cdef size_t i
    cdef Row* row
    cdef Key key
    release_gil_if_long(totals.count if not totals.heap.objects else 0)
    with nogil:
        for i in range(totals.count):
            row, key = row_at(totals, i), key_at(totals, i)
            if row.bucket >= bucket or row.stamp >= stamp:
                kept.merge_row(kept.append(&key), totals, i)
            else:
                newest_left_out = max(newest_left_out, row.bucket)
    return kept, newest_left_out
