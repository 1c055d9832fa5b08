from libc.stdint cimport uint32_t, uint64_t

from corrie.engine.base.bits cimport prefetch
from corrie.engine.base.memory cimport Buffer
from corrie.engine.base.values cimport Value, hash_values
from corrie.engine.indexes.paths cimport Paths
from corrie.engine.storage.block cimport Row
from corrie.engine.storage.dataset cimport Dataset
from corrie.engine.storage.stack cimport Stack


cdef extern from *:
    const uint64_t KEY_SEED "0x243f6a8885a308d3ULL"


cdef struct KeyPart:
    uint32_t slot_count
    uint32_t row_mask      # a slot is row + 1 under this mask, and hash bits above it
    uint32_t spill_count   # rows whose key an earlier row of the segment has too
    uint32_t has_repeats   # some key is here twice, or also in a segment below
    # Then the slots, and from the next word on the spilled rows: hash << 32 | row, ascending.


cdef struct Hit:
    Row row
    uint32_t ordinal


cdef class KeyIndex:
    cdef Dataset data
    cdef const Stack* stack
    cdef Paths paths
    cdef list parts
    cdef Buffer pointers
    cdef int part_count
    cdef int number_field  # the whole key, if that is one number in the record itself; else -1
    cdef readonly bint has_repeats

    cdef Hit find(self, const Value* key, uint64_t hash) noexcept nogil
    cdef Row find_single(self, Value key) noexcept nogil
    cdef int find_all(self, const Value* key, uint64_t hash, Buffer ordinals) except -1 nogil


cdef inline uint64_t hash_key(const Value* key, int count) noexcept nogil:
    return hash_values(KEY_SEED, key, count)


cdef inline uint32_t* slots_of(const KeyPart* part) noexcept nogil:
    return <uint32_t*>(part + 1)


cdef inline uint32_t first_slot(const KeyPart* part, uint64_t hash) noexcept nogil:
    return ((hash >> 32) * part.slot_count) >> 32


cdef inline const KeyPart* part_at(KeyIndex index, int level) noexcept nogil:
    return (<const KeyPart**>index.pointers.data)[level]


cdef inline void prefetch_slot(const KeyPart* part, uint64_t hash) noexcept nogil:
    prefetch(slots_of(part) + first_slot(part, hash))
