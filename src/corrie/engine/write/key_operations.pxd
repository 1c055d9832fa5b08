from libc.stdint cimport uint32_t, uint64_t

from corrie.engine.base.slots cimport SlotTable
from corrie.engine.base.values cimport Value
from corrie.engine.write.type_draft cimport TypeDraft, edit
from corrie.engine.write.type_index cimport DROPPED, KEPT, Entry


cdef int put_record(TypeDraft draft, uint32_t ordinal, bint if_absent) except -1 nogil
cdef uint32_t with_key(
    TypeDraft draft, SlotTable table, const Value* key, uint64_t hash
) noexcept nogil
cdef int conflict(
    TypeDraft draft, const char* rule, uint32_t ordinal, uint32_t other
) except -1 nogil


cdef inline int keep(TypeDraft draft, uint32_t ordinal) except -1 nogil:
    cdef Entry* entry = edit(draft, ordinal)
    entry.flags = entry.flags & ~DROPPED | KEPT
    return 0


cdef inline int drop(TypeDraft draft, uint32_t ordinal) except -1 nogil:
    cdef Entry* entry = edit(draft, ordinal)
    entry.flags = entry.flags & ~KEPT | DROPPED
    return 0
