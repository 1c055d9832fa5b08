"""What a producer keeps about one type between cycles: content hashes and reference counts.

It holds no second copy of a record. `contents` maps the hash of a record's values to its ordinal,
and candidates are compared with the state's own rows.
"""

cimport cython
from libc.stdint cimport uint32_t, uint64_t

from corrie.engine.base.gil cimport release_gil_if_long
from corrie.engine.base.memory cimport Buffer, as32, as64, count32, count64, extend, push32, push64
from corrie.engine.base.slots cimport NOTHING, SlotTable, prefetch_home
from corrie.engine.base.values cimport Value
from corrie.engine.storage.block cimport Row, unpack
from corrie.engine.storage.dataset cimport Dataset
from corrie.engine.storage.layout cimport MAX_ORDINALS
from corrie.engine.storage.stack cimport Stack, TypeStack, locate
from corrie.engine.write.contents cimport content_hash
from corrie.engine.write.input_batch cimport InputBatch
from corrie.engine.write.references cimport Reference, find_references, reference_at

from corrie.errors import BlobError, DataError


cdef enum:
    AHEAD = 16


@cython.final
cdef class TypeWriteIndex:
    def __init__(
        self, TypeStack stack, *, is_root, is_nested, is_recursive, is_rebuilt, preferred_shards
    ):
        """Holes are filled shard by shard if `preferred_shards` is above 1, else lowest first.

        The stored records of a rebuilt type are all about to go, so no new record can equal one.
        """
        self.type, self.is_root, self.is_nested = stack.type, is_root, is_nested
        self.is_recursive = is_recursive
        self.preferred_shards, self.limit = preferred_shards, stack.limit()
        self.batch = InputBatch(stack.type)
        self.entries = Buffer(self.limit * sizeof(Entry))
        self.contents, self.free, self.orphans = SlotTable(stack.count), Buffer(), Buffer()
        cdef Buffer live = stack.ordinals()
        cdef uint32_t ordinal
        cdef size_t i
        if not is_rebuilt:
            index_contents(self, &stack.stack, live)
        release_gil_if_long(self.limit)
        with nogil:
            for i in range(count32(live)):
                entry_of(self, as32(live)[i]).flags = LIVE
            for ordinal in range(self.limit):
                if not entry_of(self, ordinal).flags:
                    self.free_ordinal(ordinal)

    @property
    def orphan_count(self):
        """Records that nothing referred to when the index was opened. Roots stay; others go."""
        return count32(self.orphans)

    cdef uint32_t take_ordinal(self) except NOTHING nogil:
        cdef uint32_t ordinal
        while self.free.size:
            ordinal = <uint32_t>pop_least(self.free)
            if ordinal < self.limit:  # Those that `trim` cut off are dropped only now.
                return ordinal
        if self.limit == MAX_ORDINALS:
            with gil:
                raise DataError(f"{self.type.schema.name} cannot have more than 2**29 records")
        (<Entry*>extend(self.entries, sizeof(Entry)))[0] = Entry(0, 0)
        self.limit += 1
        return self.limit - 1

    cdef int free_ordinal(self, uint32_t ordinal) except -1 nogil:
        if ordinal < self.limit:
            push_heap(self.free, <uint64_t>(ordinal & (self.preferred_shards - 1)) << 32 | ordinal)
        return 0

    cdef void trim(self) noexcept nogil:
        while self.limit and not entry_of(self, self.limit - 1).flags:
            self.limit -= 1
        self.entries.size = self.limit * sizeof(Entry)


def count_referrers(Dataset data, list indexes):
    """Completes new indexes, given in the order of their types' numbers."""
    cdef Buffer pointers = Buffer(len(indexes) * sizeof(void*)), found = Buffer()
    cdef TypeWriteIndex index
    cdef uint32_t ordinal
    for number, index in enumerate(indexes):
        (<void**>pointers.data)[number] = <void*>index
    for index in indexes:
        release_gil_if_long(index.limit)
        with nogil:
            for ordinal in range(index.limit):
                if entry_of(index, ordinal).flags:
                    count_row(
                        <void**>pointers.data, data.stacks + index.type.number, ordinal, found
                    )
    for index in indexes:
        release_gil_if_long(index.limit // 16)
        with nogil:
            for ordinal in range(index.limit):
                if entry_of(index, ordinal).flags and not entry_of(index, ordinal).referrers:
                    push32(index.orphans, ordinal)


cdef inline int count_row(
    void** indexes, const Stack* stack, uint32_t ordinal, Buffer found
) except -1 nogil:
    cdef Py_ssize_t i
    cdef Reference held
    for i in range(find_references(stack.layout, locate(stack, ordinal), found)):
        held = reference_at(found, i)
        if held.ordinal >= (<TypeWriteIndex>indexes[held.type]).limit or not entry_of(
            <TypeWriteIndex>indexes[held.type], held.ordinal
        ).flags:
            with gil:
                name = (<TypeWriteIndex>indexes[held.type]).type.schema.name
                raise BlobError(f"{name} {held.ordinal} is referred to, but a delta removed it")
        entry_of(<TypeWriteIndex>indexes[held.type], held.ordinal).referrers += 1
    return 0


cdef int index_contents(TypeWriteIndex index, const Stack* stack, Buffer live) except -1:
    cdef int width = stack.layout.value_count
    cdef Buffer values = Buffer(width * sizeof(Value)), scratch = Buffer()
    cdef Buffer hashes = Buffer(live.size + 4 * AHEAD)
    cdef size_t i
    cdef Row row
    release_gil_if_long(count32(live))
    with nogil:
        for i in range(count32(live)):
            row = locate(stack, as32(live)[i])
            unpack(row, <Value*>values.data, scratch)
            as32(hashes)[i] = content_hash(<Value*>values.data, width)
        for i in range(count32(live)):
            prefetch_home(&index.contents.slots, as32(hashes)[i + AHEAD])
            index.contents.add(as32(hashes)[i], as32(live)[i])
    return 0


cdef int push_heap(Buffer heap, uint64_t number) except -1 nogil:
    cdef size_t at = count64(heap)
    push64(heap, number)
    while at and as64(heap)[(at - 1) // 2] > number:
        as64(heap)[at] = as64(heap)[(at - 1) // 2]
        at = (at - 1) // 2
    as64(heap)[at] = number
    return 0


cdef uint64_t pop_least(Buffer heap) noexcept nogil:
    cdef uint64_t* numbers = as64(heap)
    cdef size_t child, at = 0, count = count64(heap) - 1
    cdef uint64_t least = numbers[0], last = numbers[count]
    heap.size -= 8
    while 2 * at + 1 < count:
        child = 2 * at + 1
        child += child + 1 < count and numbers[child + 1] < numbers[child]
        if last <= numbers[child]:
            break
        numbers[at] = numbers[child]
        at = child
    numbers[at] = last
    return least
