from libc.stdint cimport uint32_t, uint64_t

from corrie.engine.base.memory cimport Buffer, push64
from corrie.engine.base.slots cimport NOTHING, SlotTable
from corrie.engine.base.values cimport Value
from corrie.engine.indexes.key_index cimport KeyIndex, hash_key
from corrie.engine.indexes.paths cimport Paths, read_key
from corrie.engine.storage.block cimport Block, Row
from corrie.engine.storage.dataset cimport Dataset
from corrie.engine.storage.layout cimport Layout
from corrie.engine.storage.segment cimport Segment, Span
from corrie.engine.storage.stack cimport Stack, locate
from corrie.engine.write.input_batch cimport InputBatch
from corrie.engine.write.type_index cimport LOGGED, Entry, TypeWriteIndex, entry_of


cdef class TypeDraft:
    cdef readonly TypeWriteIndex index
    cdef readonly Segment segment
    cdef InputBatch batch
    cdef const Layout* layout
    cdef bint is_strict
    cdef bint is_renewed
    cdef Dataset data
    cdef const Stack* stack
    cdef Buffer all_drafts
    cdef Paths key
    cdef Paths hash_key
    cdef KeyIndex prior_keys
    cdef size_t prior_count

    cdef Block block
    cdef Buffer hashes
    cdef Buffer journal  # for each entry that was edited: its referrers before << 32 | its ordinal
    cdef SlotTable last_by_key
    cdef SlotTable successors
    cdef SlotTable added_keys
    cdef readonly Buffer replaced
    cdef readonly Buffer added
    cdef readonly Buffer removed

    cdef Buffer values
    cdef Buffer scratch

    cdef uint32_t append(self, const Value* values, uint32_t hash) except NOTHING nogil


cdef inline void* draft_of(TypeDraft draft, int type) noexcept nogil:
    # The TypeDraft of another type, in the same version.
    return (<void**>draft.all_drafts.data)[type]


cdef inline Row row_of(TypeDraft draft, uint32_t ordinal) noexcept nogil:
    # Most are in the draft's own tail, which `locate` would reach only by a call.
    cdef const Span* span = &draft.segment.span
    if ordinal - span.tail_ordinal < span.row_count - span.tail_row:
        return Row(&draft.block.packed, ordinal - span.tail_ordinal + span.tail_row)
    return locate(draft.stack, ordinal)


cdef inline uint32_t flags_of(TypeDraft draft, uint32_t ordinal) noexcept nogil:
    return entry_of(draft.index, ordinal).flags


cdef inline Entry* edit(TypeDraft draft, uint32_t ordinal) except NULL nogil:
    # The only way that a draft changes an index's entry, so that it can be undone.
    cdef Entry* entry = entry_of(draft.index, ordinal)
    if not entry.flags & LOGGED:
        push64(draft.journal, <uint64_t>entry.referrers << 32 | ordinal)
        entry.flags |= LOGGED
    return entry


cdef inline uint64_t key_of(TypeDraft draft, uint32_t ordinal, Value* key) noexcept nogil:
    # Fills `key`, and returns its hash.
    read_key(draft.data.stacks, row_of(draft, ordinal), draft.key, key)
    return hash_key(key, draft.key.count)
