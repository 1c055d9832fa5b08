"""One type in one state: a base, and the layers that deltas have put on it.

All stacks on a base share its `touched` bitmap, and a clear bit skips the layers. Bits are only
ever set, so a later or abandoned state costs the others a probe, never a wrong value.
"""

cimport cython
from libc.stdint cimport uint32_t, uint64_t

from corrie.engine.base.bits cimport word_bytes
from corrie.engine.base.gil cimport release_gil_if_long
from corrie.engine.base.memory cimport Buffer, as32, count32, push32
from corrie.engine.base.slots cimport NOTHING, prefetch_home, scatter
from corrie.engine.base.sorting cimport sort_unique32
from corrie.engine.storage.block cimport Row
from corrie.engine.storage.layout cimport TypeLayout
from corrie.engine.storage.segment cimport REMOVED, Segment, Span, layer_row

from corrie.engine.storage.packing import repack


cdef enum:
    AHEAD = 16


@cython.final
cdef class TypeStack:
    def __init__(self, TypeLayout type, segments, size_t count, TypeStack like=None):
        """`count` is the live records. `like` is a stack that may share segments with this one."""
        self.type, self.segments, self.count = type, tuple(segments), count
        cdef Segment layer, base = self.segments[0]
        marked = ()
        if like is not None and like.segments[0] is base:
            self.touched, marked = like.touched, set(like.segments)
        else:
            self.touched = Buffer(word_bytes(base.span.row_count))
        self.layers = Buffer(len(self.segments) * sizeof(void*))
        self.stack = Stack(
            base.span, 0, self.touched.data, <const Span**>self.layers.data, &type.layout
        )
        for layer in self.segments[1:]:
            self.stack.layers[self.stack.depth] = &layer.span
            self.stack.depth += 1
            if layer not in marked:
                touch_all(&self.stack, layer.ordinals)
                touch_all(&self.stack, layer.removed)

    @staticmethod
    def empty(TypeLayout type):
        return TypeStack(type, [Segment.base([repack(type, Buffer())], 0, None)], 0)

    def ordinals(self):
        """Every live ordinal, ascending."""
        cdef Buffer found = Buffer()
        cdef uint32_t ordinal
        cdef size_t row
        cdef int level
        release_gil_if_long(self.count)
        with nogil:
            found.reserve(4 * self.count)
            for ordinal in range(self.stack.base.row_count):
                if locate(&self.stack, ordinal).packed != NULL:
                    push32(found, ordinal)
            for level in range(self.stack.depth):
                for row in range(self.stack.layers[level].row_count):
                    ordinal = self.stack.layers[level].ordinals[row]
                    if ordinal >= self.stack.base.row_count:
                        if locate(&self.stack, ordinal).packed != NULL:
                            push32(found, ordinal)
            found.size = 4 * sort_unique32(as32(found), count32(found))
        return found

    def limit(self):
        """One more than the largest live ordinal, at a cost that follows the layers."""
        cdef uint32_t ordinal, end = self.stack.base.row_count
        cdef size_t row
        cdef int level
        release_gil_if_long(self.count)
        with nogil:
            while end and locate(&self.stack, end - 1).packed == NULL:
                end -= 1
            for level in range(self.stack.depth):
                for row in range(self.stack.layers[level].row_count):
                    ordinal = self.stack.layers[level].ordinals[row]
                    if ordinal >= end and locate(&self.stack, ordinal).packed != NULL:
                        end = ordinal + 1
        return end

    def partition(self, Buffer ordinals):
        """Those of `ordinals` that are live, and the others."""
        cdef Buffer live = Buffer(), absent = Buffer()
        cdef size_t i
        release_gil_if_long(count32(ordinals))
        with nogil:
            for i in range(count32(ordinals)):
                if locate_next(&self.stack, ordinals, i).packed != NULL:
                    push32(live, as32(ordinals)[i])
                else:
                    push32(absent, as32(ordinals)[i])
        return live, absent

    def rows(self, Buffer ordinals):
        """Where each of `ordinals` is. The result borrows from this stack."""
        cdef Buffer rows = Buffer(count32(ordinals) * sizeof(Row))
        cdef size_t i
        release_gil_if_long(count32(ordinals))
        with nogil:
            for i in range(count32(ordinals)):
                (<Row*>rows.data)[i] = locate_next(&self.stack, ordinals, i)
        return rows

    def rows_by_slot(self, Buffer ordinals, size_t slot_count, uint32_t shard_count=1):
        """As `rows`, for the ordinals of one shard: each at its slot, with holes between."""
        cdef Buffer rows = Buffer(slot_count * sizeof(Row))
        cdef uint32_t ordinal
        cdef size_t i
        release_gil_if_long(count32(ordinals))
        with nogil:
            for i in range(count32(ordinals)):
                ordinal = as32(ordinals)[i]
                assert ordinal // shard_count < slot_count
                (<Row*>rows.data)[ordinal // shard_count] = locate_next(&self.stack, ordinals, i)
        return rows


cdef Row locate_in_layers(const Stack* stack, uint64_t ordinal) noexcept nogil:
    """The newest layer that names the ordinal wins, as ordinals are reused."""
    cdef int level
    cdef uint32_t row
    if ordinal >= REMOVED:
        return Row(NULL, 0)
    for level in range(stack.depth - 1, -1, -1):
        row = layer_row(stack.layers[level], ordinal)
        if row != NOTHING:
            return Row(NULL, 0) if row == REMOVED else Row(stack.layers[level].shards[0], row)
    return locate_in_base(stack, ordinal) if ordinal < stack.base.row_count else Row(NULL, 0)


cdef inline Row locate_next(const Stack* stack, Buffer ordinals, size_t i) noexcept nogil:
    """For a loop over `ordinals`. It prefetches what the newest layer has on a later one."""
    if stack.depth and i + AHEAD < count32(ordinals):
        if stack.layers[stack.depth - 1].rows != NULL:
            prefetch_home(stack.layers[stack.depth - 1].rows, scatter(as32(ordinals)[i + AHEAD]))
    return locate(stack, as32(ordinals)[i])


cdef void touch_all(const Stack* stack, Buffer ordinals) noexcept:
    cdef size_t i
    release_gil_if_long(count32(ordinals))
    with nogil:
        for i in range(count32(ordinals)):
            touch(stack, as32(ordinals)[i])
