"""A hash table of groups, with one flat row of accumulator states for each key and bucket.

One thread uses it at a time. Rows are only added, and keep their index until `clear`. The functions
after the class merge partials into saved totals. They pass a *selection* of rows as a `Buffer` of
32-bit indexes.
"""

cimport cython
from libc.stdint cimport INT64_MAX, INT64_MIN, int64_t, uint32_t, uint64_t, uint8_t
from libc.string cimport memcpy, memset

from corrie.engine.base.gil cimport release_gil_if_long
from corrie.engine.base.memory cimport Buffer, as32, as64, count32, count64, extend, push32
from corrie.engine.base.slots cimport NOTHING, SlotTable, prefetch_home
from corrie.stream.kernels.accumulators cimport Accumulator, Heap
from corrie.stream.kernels.cells cimport (
    FIRST_MICROS, INT, TEXT, Cell, compare, floor_to, make, text_cell,
)

MAX_ACCUMULATORS = MOST_ACCUMULATORS
OVERFLOW_TEXT = "(other)"
OVERFLOW_INTEGER = INT64_MAX

cdef bytes overflow_text = OVERFLOW_TEXT.encode()

cdef enum:
    # This is a guess, because the size of a user's measure object is unknown.
    OBJECT_BYTES = 256
    # This is a row's average share of the hash table.
    SLOT_BYTES = 40
    REUSED_BYTES = 4 << 20


def assign_offsets(accumulators):
    """Gives each accumulator its offset in a row."""
    offset = sizeof(Row)
    for accumulator in accumulators:
        accumulator.offset = offset
        offset += accumulator.size


@cython.final
cdef class Groups:
    def __init__(self, accumulators):
        assert len(accumulators) <= MAX_ACCUMULATORS
        self.accumulators, self.accumulator_count = tuple(accumulators), len(accumulators)
        self.stride = sizeof(Row)
        for i, accumulator in enumerate(self.accumulators):
            self.pointers[i] = <void*><Accumulator?>accumulator
            self.stride += accumulator.size
        self.clear()

    @property
    def size_bytes(self):
        heap_bytes = self.heap.bytes.size + OBJECT_BYTES * len(self.heap.objects)
        return self.rows.size + self.keys.size + SLOT_BYTES * self.count + heap_bytes

    def clear(self):
        """Removes all rows. It keeps only a little memory, or a large save's would stay."""
        if self.rows is None or self.size_bytes > REUSED_BYTES:
            self.rows, self.keys, self.table, self.heap = Buffer(), Buffer(), SlotTable(64), Heap()
        elif self.count:
            memset(self.table.entries.data, 0, self.table.entries.size)
        self.count = self.table.count = self.rows.size = self.keys.size = self.heap.bytes.size = 0
        self.heap.objects, self.newest_micros = [], INT64_MIN

    cdef int64_t append(self, const Key* key) except -1 nogil:
        cdef Row* row = <Row*>extend(self.rows, self.stride)
        memset(row, 0, self.stride)
        row.bucket, row.key_start = key.bucket, count64(self.keys)
        row.key_words, row.key_hash = key.count, key.hash
        memcpy(extend(self.keys, 8 * key.count), key.words, 8 * key.count)
        # The table is kept sparse, because a second probe costs a mispredicted branch.
        self.table.make_room(self.count + 1)
        self.table.add(slot_hash(key), self.count)
        self.count += 1
        return self.count - 1

    cdef int merge_row(self, size_t index, Groups other, size_t other_index) except -1 nogil:
        cdef uint8_t* row = <uint8_t*>row_at(self, index)
        cdef uint8_t* more = <uint8_t*>row_at(other, other_index)
        cdef size_t i, offset
        (<Row*>row).events += (<Row*>more).events
        (<Row*>row).incomplete |= (<Row*>more).incomplete
        for i in range(self.accumulator_count):
            offset = (<Accumulator>self.pointers[i]).offset
            (<Accumulator>self.pointers[i]).merge(
                row + offset, self.heap, more + offset, other.heap
            )
        return 0

    def merge(self, Groups other, int64_t width_micros=1, int64_t start=INT64_MIN,
              int64_t end=INT64_MAX):
        """Adds the rows of `other` from the bucket `start` to before `end`, in buckets this wide.

        A width of 0 puts them all in one.
        """
        cdef size_t i
        cdef Key key
        self.newest_micros = max(self.newest_micros, other.newest_micros)
        release_gil_if_long(16 * other.count if not other.heap.objects else 0)
        with nogil:
            for i in range(other.count):
                if i + LOOK_AHEAD < other.count:
                    key = key_at(other, i + LOOK_AHEAD)
                    prefetch_home(&self.table.slots, slot_hash(&key))
                key = key_at(other, i)
                if start <= key.bucket < end:
                    if width_micros == 0:
                        key.bucket = 0
                    elif width_micros != 1:
                        key.bucket = max(floor_to(key.bucket, width_micros), FIRST_MICROS)
                    self.merge_row(find_or_append(self, &key), other, i)

    def merge_into_buckets(self, Groups other, bucket_of):
        """Like `merge`, but `bucket_of` maps each bucket, as it must for days in a time zone."""
        cdef size_t i
        cdef Key key
        cdef dict known = {}
        for i in range(other.count):
            key = key_at(other, i)
            if key.bucket not in known:
                known[key.bucket] = bucket_of(key.bucket)
            key.bucket = known[key.bucket]
            self.merge_row(find_or_append(self, &key), other, i)


def select_all(Groups groups):
    cdef Buffer selection = Buffer(4 * groups.count)
    cdef size_t i
    for i in range(groups.count):
        as32(selection)[i] = i
    return selection


def split_by_bucket(Groups groups, Buffer selection):
    """The selected rows of each bucket, oldest first."""
    cdef dict parts = {}
    cdef Buffer part = None
    cdef int64_t bucket = 0
    cdef size_t i
    for i in range(count32(selection)):
        if part is None or row_at(groups, as32(selection)[i]).bucket != bucket:
            bucket = row_at(groups, as32(selection)[i]).bucket
            part = parts.get(bucket)
            if part is None:
                part = parts[bucket] = Buffer()
        push32(part, as32(selection)[i])
    return {start: parts[start] for start in sorted(parts)}


def first_bucket(Groups groups):
    cdef int64_t first = INT64_MAX
    cdef size_t i
    for i in range(groups.count):
        first = min(first, row_at(groups, i).bucket)
    return first


def events_before(Groups groups, int64_t bucket):
    cdef int64_t events = 0
    cdef size_t i
    for i in range(groups.count):
        if row_at(groups, i).bucket < bucket:
            events += row_at(groups, i).events
    return events


def select_missing(Groups totals, Groups partials, int64_t first, int64_t last):
    """Selects the partials from bucket `first` to `last` that have no total, with their buckets."""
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


def add_missing(Groups totals, Groups partials, int64_t first, dict sizes, int64_t max_groups):
    """Adds an empty total for each new partial whose bucket has room, and counts it in `sizes`.

    Returns the partials for which there was no room.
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


def merge_changed(Groups totals, Groups partials, int64_t first, int64_t stamp, Buffer changed):
    """Merges each partial that has a total. It stamps that total, and adds it to `changed` once."""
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


cdef inline Cell overflow_part(Cell part) noexcept:
    # A boolean keeps its value.
    if part.kind == TEXT:
        return text_cell(overflow_text, len(overflow_text))
    return make(INT, INT64_MAX) if part.kind == INT else part


def overflow_of(Groups partials, Buffer excess):
    """The excess, merged under the overflow key of each bucket."""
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
            part = overflow_part(take_part(&old))
            put_part(&other, &part)
        overflow.merge_row(find_or_append(overflow, &other), partials, as32(excess)[i])
    return overflow


def overflowed_buckets(Groups totals, int64_t max_groups):
    """The buckets that have an overflow row. Their size tells it from an event's own such key."""
    cdef dict sizes = {}
    cdef size_t i
    for i in range(totals.count):
        if is_overflow_key(key_at(totals, i)):
            sizes[row_at(totals, i).bucket] = 0
    for i in range(totals.count if sizes else 0):
        if row_at(totals, i).bucket in sizes:
            sizes[row_at(totals, i).bucket] += 1
    return sorted([bucket for bucket, size in sizes.items() if size > max_groups])


cdef bint is_overflow_key(Key key) noexcept:
    cdef const uint64_t* words = key.words
    cdef Cell part
    while words < key.words + key.count:
        part = take_part(&words)
        if compare(part, overflow_part(part)):
            return False
    return True


def without(Groups groups, Buffer selection):
    """Copies the other rows. The selection must be in rising order."""
    cdef Groups rest = Groups(groups.accumulators)
    cdef size_t i, passed = 0
    cdef Key key
    for i in range(groups.count):
        if passed < count32(selection) and as32(selection)[passed] == i:
            passed += 1
        else:
            key = key_at(groups, i)
            rest.merge_row(rest.append(&key), groups, i)
    return rest


def trimmed(Groups totals, int64_t bucket, int64_t stamp):
    """Copies the rows from that bucket or that stamp on. Also returns the newest bucket dropped."""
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
