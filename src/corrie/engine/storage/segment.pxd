from libc.stdint cimport uint8_t, uint32_t

from corrie.engine.base.memory cimport Buffer
from corrie.engine.base.slots cimport NOTHING, SlotTable, Slots, get
from corrie.engine.storage.block cimport Packed, Row


cdef extern from *:
    const uint32_t REMOVED "(UINT32_MAX - 1)"


cdef struct Span:
    const Packed** shards
    uint32_t shard_mask
    int shard_shift
    uint32_t row_count
    # A base: its rows are its ordinals.
    const uint8_t* populated   # NULL if there is no hole
    # A layer: it names the ordinals that it adds or removes.
    const uint32_t* ordinals   # by row; NULL in a base
    const Slots* rows          # by ordinal
    # A draft's rows from `tail_row` on have the ordinals from `tail_ordinal` on, and no slots.
    uint32_t tail_ordinal
    uint32_t tail_row


cdef class Segment:
    cdef Span span
    cdef readonly tuple blocks
    cdef readonly Buffer populated
    cdef readonly Buffer ordinals
    cdef readonly Buffer removed
    cdef readonly SlotTable rows
    cdef Buffer shards
    cdef object __weakref__


cdef inline Row row_at(const Span* span, uint32_t row) noexcept nogil:
    return Row(span.shards[row & span.shard_mask], row >> span.shard_shift)


cdef inline uint32_t ordinal_at(const Span* span, uint32_t row) noexcept nogil:
    return row if span.ordinals == NULL else span.ordinals[row]


cdef inline uint32_t layer_row(const Span* layer, uint32_t ordinal) noexcept nogil:
    # The row, REMOVED, or NOTHING if the layer does not name the ordinal.
    if ordinal - layer.tail_ordinal < layer.row_count - layer.tail_row:
        return ordinal - layer.tail_ordinal + layer.tail_row
    return get(layer.rows, ordinal) if layer.rows != NULL else NOTHING
