"""Making one segment that does the work of several."""

from libc.stdint cimport uint32_t

from corrie.engine.base.bits cimport get_bit, set_bit, word_bytes
from corrie.engine.base.gil cimport release_gil_if_long
from corrie.engine.base.memory cimport Buffer, as32, count32, extend, push32
from corrie.engine.base.slots cimport NOTHING, SlotTable, get, scatter
from corrie.engine.storage.block cimport Row
from corrie.engine.storage.layout cimport TypeLayout
from corrie.engine.storage.segment cimport Segment, row_at
from corrie.engine.storage.stack cimport Stack, TypeStack, locate_in_base, locate_in_layers

from corrie.engine.storage.packing import repack


def flat_base(TypeLayout type, segments):
    """From a base and the layers on it, oldest first."""
    cdef uint32_t ordinal, end = max([it.limit for it in segments]), count = 0
    cdef Buffer buffer = Buffer(end * sizeof(Row))
    cdef Row* rows = <Row*>buffer.data
    cdef Segment segment
    for segment in segments:
        release_gil_if_long(segment.weight)
        with nogil:
            overlay(rows, end, segment)
    release_gil_if_long(end)
    with nogil:
        while end and rows[end - 1].packed == NULL:
            end -= 1
    cdef Buffer populated = Buffer(word_bytes(end))
    release_gil_if_long(end)
    with nogil:
        for ordinal in range(end):
            if rows[ordinal].packed != NULL:
                set_bit(populated.data, ordinal)
                count += 1
    buffer.size = end * sizeof(Row)
    return Segment.base([repack(type, buffer)], end, None if count == end else populated)


def flat_layer(TypeStack below, layers):
    """From layers, oldest first, that lie on `below`."""
    cdef SlotTable named = SlotTable(sum([it.weight for it in layers]))
    cdef Buffer live = Buffer(), removed = Buffer(), rows = Buffer()
    cdef Segment layer
    cdef uint32_t ordinal
    cdef size_t i, most = sum([it.row_count for it in layers])
    live.reserve(4 * most)
    rows.reserve(sizeof(Row) * most)
    for layer in reversed(layers):
        release_gil_if_long(layer.weight)
        with nogil:
            for i in range(layer.span.row_count):
                if is_new(named, layer.span.ordinals[i]):
                    push32(live, layer.span.ordinals[i])
                    (<Row*>extend(rows, sizeof(Row)))[0] = row_at(&layer.span, i)
            for i in range(count32(layer.removed)):
                ordinal = as32(layer.removed)[i]
                if is_new(named, ordinal) and may_have(&below.stack, ordinal):
                    push32(removed, ordinal)
    named = None
    return Segment.layer(repack(below.type, rows), live, removed)


cdef void overlay(Row* rows, uint32_t end, Segment segment) noexcept nogil:
    cdef uint32_t i
    if segment.span.ordinals == NULL:
        for i in range(segment.span.row_count):
            if segment.span.populated == NULL or get_bit(segment.span.populated, i):
                rows[i] = row_at(&segment.span, i)
        return
    for i in range(segment.span.row_count):
        rows[segment.span.ordinals[i]] = row_at(&segment.span, i)
    for i in range(count32(segment.removed)):
        if as32(segment.removed)[i] < end:
            rows[as32(segment.removed)[i]] = Row(NULL, 0)


cdef inline bint may_have(const Stack* stack, uint32_t ordinal) noexcept nogil:
    """What came and went above the stack needs no mark, but one too many does no harm."""
    if ordinal < stack.base.row_count and locate_in_base(stack, ordinal).packed != NULL:
        return True
    return locate_in_layers(stack, ordinal).packed != NULL


cdef inline bint is_new(SlotTable named, uint32_t ordinal) except -1 nogil:
    if get(&named.slots, ordinal) != NOTHING:
        return False
    named.add(scatter(ordinal), 0)
    return True
