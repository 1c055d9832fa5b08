"""Checks a block of events, and adds those that pass to each rollup's groups.

All checks run before anything is added, so a rejected event changes no rollup. A measure's check
rejects nothing: it makes the value null for that measure alone.
"""

cimport cython
from libc.stdint cimport INT64_MAX, INT64_MIN, int64_t, uint32_t, uint64_t, uint8_t
from libc.string cimport memset

from corrie.engine.base.bits cimport prefetch
from corrie.engine.base.gil cimport release_gil_if_long
from corrie.engine.base.memory cimport Buffer, as32, as64, count32, push32
from corrie.engine.base.slots cimport NOTHING, Slots, home, prefetch_home, probe
from corrie.stream.kernels.accumulators cimport Accumulator, EventBlock
from corrie.stream.kernels.batches cimport Events, Rows
from corrie.stream.kernels.cells cimport (
    BAD, BLOCK_ROWS, BOOL, INT, NONE, REAL, Cell, floor_to, is_true, make,
)
from corrie.stream.kernels.frame cimport Frame, column, kinds_in
from corrie.stream.kernels.groups cimport (
    Groups, Key, Row, find_or_append, has_key, most_words, put_part, slot_hash,
)


cdef extern from * nogil:
    bint compare_and_set "__sync_bool_compare_and_swap"(uint32_t* word, uint32_t old, uint32_t new)


def fix_kinds(Buffer fixed_kinds, size_t index, uint32_t kinds):
    """Fixes a check's kinds unless they are already fixed, and returns the fixed kinds."""
    assert index < count32(fixed_kinds)
    compare_and_set(as32(fixed_kinds) + index, 0, kinds)
    return as32(fixed_kinds)[index]


cdef Buffer packed(numbers):
    cdef Buffer buffer = Buffer()
    for number in numbers:
        push32(buffer, number)
    return buffer


cdef class Sink:
    """Takes the events for which the node `where` is true."""

    cdef size_t where
    cdef public bint is_unfiltered
    cdef Buffer nodes
    cdef size_t time_node
    cdef int64_t start_micros, end_micros
    cdef readonly size_t outside

    def __cinit__(self):
        self.start_micros, self.end_micros = INT64_MIN, INT64_MAX

    def limit_to(self, size_t time_node, int64_t start_micros, int64_t end_micros):
        """From now on it leaves out the events of other times, and counts them in `outside`."""
        self.time_node, self.start_micros, self.end_micros = time_node, start_micros, end_micros
        self.is_unfiltered = False

    cdef size_t keep_in_range(self, Frame frame, uint32_t* positions, size_t count) noexcept nogil:
        cdef const Cell* times = column(frame, self.time_node)
        cdef size_t i, kept = 0
        if self.start_micros == INT64_MIN:
            return count
        for i in range(count):
            positions[kept] = positions[i]
            kept += self.start_micros <= times[positions[i]].integer < self.end_micros
        self.outside += count - kept
        return kept

    cdef int take(self, Frame frame, const uint32_t* positions, size_t count) except -1 nogil:
        return 0


@cython.final
cdef class Appender(Sink):
    """Appends events to the rows of a `Records`."""

    cdef public Rows content
    cdef Buffer row

    def __init__(self, size_t where, nodes):
        self.where, self.nodes = where, packed(nodes)
        self.row = Buffer(len(nodes) * sizeof(Cell))

    cdef int take(self, Frame frame, const uint32_t* positions, size_t count) except -1 nogil:
        cdef size_t i, field
        for i in range(count):
            for field in range(count32(self.nodes)):
                (<Cell*>self.row.data)[field] = column(frame, as32(self.nodes)[field])[positions[i]]
            self.content.append(<Cell*>self.row.data)
        return 0


@cython.final
cdef class Grouper(Sink):
    """Adds events to the groups of a `Rollup`."""

    cdef public Groups content
    cdef size_t weight_node
    cdef int64_t grain_micros
    cdef Buffer words
    cdef Buffer columns
    cdef Key keys[BLOCK_ROWS]
    cdef uint32_t indexes[BLOCK_ROWS]
    cdef uint8_t* rows[BLOCK_ROWS]

    def __init__(self, size_t where, key_nodes, size_t time_node, int64_t grain_micros,
                 weight_node):
        """Without a time, the grain is 0. Without weights, their node is `None`."""
        self.weight_node = NOTHING if weight_node is None else weight_node
        self.where, self.nodes, self.words = where, packed(key_nodes), Buffer()
        self.columns = Buffer(len(key_nodes) * sizeof(Cell*))
        self.time_node, self.grain_micros = time_node, grain_micros

    cdef int take(self, Frame frame, const uint32_t* positions, size_t count) except -1 nogil:
        cdef size_t i
        cdef void* accumulator
        self.make_keys(frame, positions, count)
        self.find_groups(count)
        cdef EventBlock block = EventBlock(count, positions, &self.rows[0], NULL, NULL, NULL)
        if self.weight_node != NOTHING:
            block.weights = column(frame, self.weight_node)
        for i in range(self.content.accumulator_count):
            accumulator = self.content.pointers[i]
            block.values = column(frame, (<Accumulator>accumulator).value_node)
            block.companions = column(frame, (<Accumulator>accumulator).companion_node)
            (<Accumulator>accumulator).fold(&block, self.content.heap)
        return 0

    cdef int make_keys(self, Frame frame, const uint32_t* positions, size_t count) except -1 nogil:
        cdef size_t i, part, room = 0, parts = count32(self.nodes)
        cdef const Cell** columns = <const Cell**>self.columns.data
        for part in range(parts):
            columns[part] = column(frame, as32(self.nodes)[part])
            for i in range(count):
                room += most_words(columns[part][positions[i]])
        self.words.reserve(8 * room)
        cdef Key key = Key(0, as64(self.words), 0, 0)
        cdef Slots slots = self.content.table.slots
        cdef const Cell* times = column(frame, self.time_node)
        cdef int64_t micros, grain = self.grain_micros, newest = self.content.newest_micros
        for i in range(count):
            if grain:
                micros = times[positions[i]].integer
                newest = max(newest, micros)
                if <uint64_t>(micros - key.bucket) >= <uint64_t>grain:
                    key.bucket = floor_to(micros, grain)
            key.words, key.count, key.hash = key.words + key.count, 0, 0
            for part in range(parts):
                put_part(&key, columns[part] + positions[i])
            self.keys[i], self.indexes[i] = key, slot_hash(&key)
            prefetch_home(&slots, self.indexes[i])
        self.content.newest_micros = newest
        return 0

    cdef int find_groups(self, size_t count) except -1 nogil:
        # This works in stages so that the cache misses of many events overlap. At the start,
        # `indexes` holds hashes.
        cdef Slots slots = self.content.table.slots
        cdef uint32_t at, hash, index
        cdef size_t i
        cdef Row* row
        cdef uint8_t* rows = self.content.rows.data
        cdef const uint64_t* words = as64(self.content.keys)
        cdef size_t stride = self.content.stride
        for i in range(count):
            hash = self.indexes[i]
            at = home(&slots, hash)
            index = self.indexes[i] = probe(&slots, hash, &at)
            prefetch(rows + index * stride)
            prefetch(rows + index * stride + stride - 1)
        for i in range(count):
            row = <Row*>(rows + self.indexes[i] * stride)
            if self.indexes[i] == NOTHING or not has_key(row, words, &self.keys[i]):
                self.indexes[i] = find_or_append(self.content, &self.keys[i])
                rows, words = self.content.rows.data, as64(self.content.keys)
                row = <Row*>(rows + self.indexes[i] * stride)
            row.events += 1
        for i in range(count):
            self.rows[i] = rows + self.indexes[i] * stride
        return 0


cdef struct Check:
    uint32_t where
    uint32_t node
    uint32_t allowed
    uint32_t fixes_type  # Whether the first value fixes the type of all later ones.
    uint32_t usable  # For a measure, the node in which a failed value becomes null. Otherwise 0.


@cython.final
cdef class EventAggregator:
    """One thread uses it at a time. All aggregators share `fixed_kinds`, a word for each check."""

    cdef readonly Frame frame
    cdef readonly size_t rejected
    cdef readonly Rows rejects
    cdef readonly size_t skipped
    cdef readonly Rows first_skip
    cdef size_t most_rejects
    cdef Buffer inputs, checks, fixed_kinds, pointers, reject
    cdef list sinks
    cdef uint32_t failed[BLOCK_ROWS]
    cdef uint32_t positions[BLOCK_ROWS]
    cdef uint32_t every_position[BLOCK_ROWS]

    def __init__(self, Frame frame, inputs, checks, Buffer fixed_kinds, sinks, size_t most_rejects):
        """`inputs` has the node of each field of the events, or `None` if none reads it."""
        self.inputs = packed([NOTHING if node is None else node for node in inputs])
        self.frame, self.fixed_kinds = frame, fixed_kinds
        self.checks = packed([number for check in checks for number in check])
        self.sinks, self.pointers = list(sinks), Buffer(len(sinks) * sizeof(void*))
        for i, sink in enumerate(self.sinks):
            (<void**>self.pointers.data)[i] = <void*><Sink?>sink
        for i in range(BLOCK_ROWS):
            self.every_position[i] = i
        # A reject's row is its inputs, the check that it failed, the kind found, and the flaw.
        self.rejects, self.most_rejects = Rows(len(inputs) + 3), most_rejects
        self.first_skip = Rows(len(inputs) + 3)
        self.reject = Buffer((len(inputs) + 3) * sizeof(Cell))

    def fold(self, Events events):
        cdef size_t i, count, start = 0
        release_gil_if_long(16 * events.count)
        with nogil:
            while start < events.count:
                count = min(<size_t>BLOCK_ROWS, events.count - start)
                for i in range(count32(self.inputs)):
                    if as32(self.inputs)[i] != NOTHING:
                        events.load(i, start, count, column(self.frame, as32(self.inputs)[i]))
                self.frame.run(count)
                self.check_all(count)
                for i in range(self.pointers.size // sizeof(void*)):
                    self.feed(<Sink>(<void**>self.pointers.data)[i], count)
                start += count

    def clear_failures(self):
        self.rejected = self.skipped = 0
        self.rejects.clear()
        self.first_skip.clear()

    cdef int feed(self, Sink sink, size_t count) except -1 nogil:
        cdef Cell* where = column(self.frame, sink.where)
        cdef size_t i, chosen = 0
        if self.rejected == 0 and sink.is_unfiltered:
            return sink.take(self.frame, &self.every_position[0], count)
        for i in range(count):
            self.positions[chosen] = i
            chosen += (where[i].kind == BOOL) & (where[i].integer != 0) & (self.failed[i] == 0)
        chosen = sink.keep_in_range(self.frame, &self.positions[0], chosen)
        return sink.take(self.frame, &self.positions[0], chosen)

    cdef int check_all(self, size_t count) except -1 nogil:
        cdef size_t i, row, check_count = self.checks.size // sizeof(Check)
        cdef Check* check
        cdef bint is_of_measures, is_fixing
        memset(&self.failed[0], 0, 4 * count)
        # This order lets an event that is rejected anyway fix no type and skip no value.
        for is_of_measures in range(2):
            for is_fixing in range(2):
                for i in range(check_count):
                    check = <Check*>self.checks.data + i
                    if (check.usable != 0) != is_of_measures or is_fixing and not check.fixes_type:
                        continue
                    if kinds_in(self.frame, check.node) & ~self.allowed(i, is_fixing):
                        for row in range(count):
                            self.check_one(i, row, count, is_fixing)
        return 0

    cdef inline uint32_t allowed(self, size_t index, bint is_fixing) noexcept nogil:
        if is_fixing:
            return as32(self.fixed_kinds)[index] | 1 << NONE
        return (<Check*>self.checks.data)[index].allowed

    cdef inline int check_one(
        self, size_t index, size_t row, size_t count, bint is_fixing
    ) except -1 nogil:
        cdef Check* check = <Check*>self.checks.data + index
        cdef Cell value = column(self.frame, check.usable or check.node)[row]
        cdef uint32_t kind = 1 << value.kind, numbers = 1 << INT | 1 << REAL
        if self.failed[row] or not is_true(column(self.frame, check.where)[row]):
            return 0
        if is_fixing and value.kind != NONE and as32(self.fixed_kinds)[index] == 0:
            compare_and_set(as32(self.fixed_kinds) + index, 0, numbers if kind & numbers else kind)
        if kind & self.allowed(index, is_fixing):
            return 0
        if check.usable:
            self.frame.writable(check.usable, count)[row] = make(NONE, 0)
            self.skipped += 1
            return self.record(self.first_skip, index, row, value) if self.skipped == 1 else 0
        self.failed[row] = True
        self.rejected += 1
        if self.rejects.count >= self.most_rejects:
            return 0
        return self.record(self.rejects, index, row, value)

    cdef int record(self, Rows failures, size_t index, size_t row, Cell value) except -1 nogil:
        cdef Cell* cells = <Cell*>self.reject.data
        cdef size_t i, inputs = count32(self.inputs)
        for i in range(inputs):
            cells[i] = column(self.frame, as32(self.inputs)[i])[row]
        cells[inputs] = make(INT, index)
        cells[inputs + 1] = make(INT, 1 << value.kind)
        cells[inputs + 2] = make(INT, value.integer if value.kind == BAD else 0)
        return failures.append(cells)
