from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from corrie.engine.memory cimport Buffer, as64
from corrie.engine.slots cimport NOTHING, SlotTable, home, probe
from corrie.stream.core.accumulator cimport Heap
from corrie.stream.core.cells cimport TEXT, Cell, last_word, make, mix, text_cell


cdef struct Row:
    # The accumulators' states follow.
    int64_t bucket
    uint64_t key_start
    uint32_t key_words
    uint32_t key_hash
    int64_t events
    uint64_t incomplete  # A bit for each accumulator that has not seen all of the events.
    int64_t stamp


cdef struct Key:
    int64_t bucket
    const uint64_t* words
    uint32_t count
    uint32_t hash  # Of the words alone.


cdef class Groups:
    cdef readonly tuple accumulators
    cdef void* pointers[64]
    cdef size_t accumulator_count
    cdef size_t stride
    cdef readonly size_t count
    cdef readonly int64_t newest_micros
    cdef Buffer rows
    cdef Buffer keys
    cdef SlotTable table
    cdef Heap heap

    cdef int64_t append(self, const Key* key) except -1 nogil
    cdef int merge_row(self, size_t index, Groups other, size_t other_index) except -1 nogil


cdef inline Row* row_at(Groups groups, size_t index) noexcept nogil:
    return <Row*>(groups.rows.data + index * groups.stride)


cdef inline Key key_at(Groups groups, size_t index) noexcept nogil:
    cdef Row* row = row_at(groups, index)
    return Key(row.bucket, as64(groups.keys) + row.key_start, row.key_words, row.key_hash)


cdef inline uint32_t slot_hash(const Key* key) noexcept nogil:
    return key.hash ^ <uint32_t>mix(key.bucket, 0x9e3779b97f4a7c15ULL)


cdef inline uint32_t find(Groups groups, const Key* key) noexcept nogil:
    cdef uint32_t i, index, hash = slot_hash(key)
    cdef uint32_t at = home(&groups.table.slots, hash)
    cdef uint64_t differing
    cdef Row* row
    while True:
        index = probe(&groups.table.slots, hash, &at)
        if index == NOTHING:
            return NOTHING
        row = row_at(groups, index)
        if row.bucket == key.bucket and row.key_words == key.count:
            differing = 0
            for i in range(key.count):
                differing |= as64(groups.keys)[row.key_start + i] ^ key.words[i]
            if differing == 0:
                return index


cdef inline int64_t find_or_append(Groups groups, const Key* key) except -1 nogil:
    cdef uint32_t index = find(groups, key)
    return groups.append(key) if index == NOTHING else index


cdef inline size_t most_words(Cell cell) noexcept nogil:
    return 2 + cell.size // 8


cdef inline uint64_t* put_part(uint64_t* words, Cell cell) noexcept nogil:
    # A part of a key is a word for its kind and size, then its value in whole words.
    cdef size_t i, whole = cell.size // 8
    words[0] = cell.kind | <uint64_t>cell.size << 32
    if cell.kind != TEXT:
        words[1] = cell.integer
        return words + 2
    for i in range(whole):
        memcpy(words + 1 + i, cell.text + 8 * i, 8)
    words[1 + whole] = last_word(cell.text, cell.size) if cell.size & 7 else 0
    return words + 2 + whole


cdef inline Cell take_part(const uint64_t** words) noexcept nogil:
    cdef const uint64_t* part = words[0]
    words[0] += 2 + (part[0] >> 35)
    if <uint32_t>part[0] == TEXT:
        return text_cell(<const uint8_t*>(part + 1), part[0] >> 32)
    return make(part[0], part[1])


cdef inline Key key_of(int64_t bucket, const uint64_t* words, size_t count) noexcept nogil:
    cdef uint64_t hash = 0
    cdef size_t i
    for i in range(count):
        hash = mix(hash ^ words[i] ^ 0xa0761d0078bd642fULL, 0xe7037ed1a0b428dbULL)
    return Key(bucket, words, count, hash >> 32)
