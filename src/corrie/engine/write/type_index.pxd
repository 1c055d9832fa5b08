from libc.stdint cimport uint32_t

from corrie.engine.base.memory cimport Buffer
from corrie.engine.base.slots cimport NOTHING, SlotTable
from corrie.engine.storage.layout cimport TypeLayout
from corrie.engine.write.input_batch cimport InputBatch


cdef enum:
    LIVE = 1      # in the prior state; the only flag that outlasts a draft
    LOGGED = 2    # the draft's journal has its count of referrers
    KEPT = 4      # given by itself, and not replaced or deleted since
    DROPPED = 8   # replaced, deleted, or left out of a full cycle
    SEEN = 16     # met in this draft's input, by itself or inside another record
    ADDED = 32
    GONE = 64
    DISPLACED = 128  # an added record has its key


cdef struct Entry:
    uint32_t referrers  # references to the record from live records
    uint32_t flags


cdef class TypeWriteIndex:
    cdef readonly TypeLayout type
    cdef readonly bint is_root
    cdef readonly bint is_nested
    cdef readonly bint is_recursive
    cdef readonly uint32_t limit
    cdef readonly InputBatch batch
    cdef public uint32_t preferred_shards
    cdef Buffer entries
    cdef SlotTable contents
    cdef Buffer free
    cdef Buffer orphans

    cdef uint32_t take_ordinal(self) except NOTHING nogil
    cdef int free_ordinal(self, uint32_t ordinal) except -1 nogil
    cdef void trim(self) noexcept nogil


cdef inline Entry* entry_of(TypeWriteIndex index, uint32_t ordinal) noexcept nogil:
    return <Entry*>index.entries.data + ordinal
