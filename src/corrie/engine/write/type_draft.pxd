from libc.stdint cimport uint32_t, uint64_t

from corrie.engine.base.memory cimport Buffer, push64
from corrie.engine.base.slots cimport NOTHING, SlotTable
from corrie.engine.base.values cimport Value
from corrie.engine.indexes.key_index cimport KeyIndex, hash_key
from corrie.engine.indexes.paths cimport Paths, read_key
from corrie.engine.storage.block cimport Block, Row
from corrie.engine.storage.dataset cimport Dataset
from corrie.engine.storage.layout cimport Layout
from corrie.engine.storage.segment cimport Segment
from corrie.engine.storage.stack cimport Stack, locate
from corrie.engine.write.input_batch cimport Stage
from corrie.engine.write.type_index cimport LOGGED, Book, Entry, entry_of


cdef class Sheet:
    cdef readonly Book book
    cdef readonly Segment segment
    cdef Stage stage
    cdef const Layout* layout
    cdef bint is_strict
    cdef bint is_renewed
    cdef Dataset data
    cdef const Stack* stack
    cdef Buffer siblings
    cdef Paths key
    cdef Paths hash_key
    cdef KeyIndex prior_keys

    cdef Block block
    cdef Buffer hashes
    cdef Buffer journal  # for each entry that was edited: its holders before << 32 | its ordinal
    cdef SlotTable claims
    cdef SlotTable successors
    cdef SlotTable added_keys
    cdef readonly Buffer replaced
    cdef readonly Buffer added
    cdef readonly Buffer removed

    cdef Buffer values
    cdef Buffer scratch

    cdef uint32_t append(self, const Value* values, uint32_t hash) except NOTHING nogil


cdef inline void* sibling(Sheet sheet, int type) noexcept nogil:
    # The same draft's sheet for another type.
    return (<void**>sheet.siblings.data)[type]


cdef inline Row row_of(Sheet sheet, uint32_t ordinal) noexcept nogil:
    return locate(sheet.stack, ordinal)


cdef inline uint32_t flags_of(Sheet sheet, uint32_t ordinal) noexcept nogil:
    return entry_of(sheet.book, ordinal).flags


cdef inline Entry* edit(Sheet sheet, uint32_t ordinal) except NULL nogil:
    # The only way that a draft changes a book's entry, so that it can be undone.
    cdef Entry* entry = entry_of(sheet.book, ordinal)
    if not entry.flags & LOGGED:
        push64(sheet.journal, <uint64_t>entry.holders << 32 | ordinal)
        entry.flags |= LOGGED
    return entry


cdef inline uint64_t key_of(Sheet sheet, uint32_t ordinal, Value* key) noexcept nogil:
    # Fills `key`, and returns its hash.
    read_key(sheet.data.stacks, row_of(sheet, ordinal), sheet.key, key)
    return hash_key(key, sheet.key.count)
