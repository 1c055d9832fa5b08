from libc.stdint cimport int64_t, uint32_t, uint64_t, uint8_t

from corrie.engine.base.bits cimport load_word
from corrie.engine.base.memory cimport Buffer, as64
from corrie.engine.base.slots cimport NOTHING, SlotTable, home, probe
from corrie.engine.base.values cimport fold
from corrie.stream.kernels.accumulators cimport Heap
from corrie.stream.kernels.cells cimport TEXT, Cell, last_word, make, text_cell

cdef enum:
    LOOK_AHEAD = 8
    MOST_ACCUMULATORS = 64  # One for each bit of `Row.incomplete`.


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
    uint64_t* words
    uint32_t count
    uint32_t hash  # The hash of the words, without the bucket.


cdef class Groups:
    cdef readonly tuple accumulators
    cdef void* pointers[MOST_ACCUMULATORS]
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
    return key.hash ^ <uint32_t>fold(key.bucket, 0x9e3779b97f4a7c15ULL)


cdef inline bint has_key(const Row* row, const uint64_t* keys, const Key* key) noexcept nogil:
    cdef const uint64_t* words = keys + row.key_start
    cdef uint64_t differing = row.bucket ^ key.bucket
    cdef size_t i
    if row.key_words != key.count:
        return False
    for i in range(key.count):
        differing |= words[i] ^ key.words[i]
    return differing == 0


cdef inline uint32_t find(Groups groups, const Key* key) noexcept nogil:
    cdef uint32_t index, hash = slot_hash(key)
    cdef uint32_t at = home(&groups.table.slots, hash)
    while True:
        index = probe(&groups.table.slots, hash, &at)
        if index == NOTHING or has_key(row_at(groups, index), as64(groups.keys), key):
            return index


cdef inline int64_t find_or_append(Groups groups, const Key* key) except -1 nogil:
    cdef uint32_t index = find(groups, key)
    return groups.append(key) if index == NOTHING else index


cdef inline uint64_t mix_hash(uint64_t hash, uint64_t word) noexcept nogil:
    return fold(hash ^ word ^ 0xa0761d0078bd642fULL, 0xe7037ed1a0b428dbULL)


cdef inline size_t most_words(Cell cell) noexcept nogil:
    return 2 + cell.size // 8


cdef inline void put_part(Key* key, const Cell* cell) noexcept nogil:
    # Appends and hashes a word for the part's kind and size, and then its value in whole words.
    cdef uint64_t* words = key.words + key.count
    cdef uint64_t word = cell.integer, hash = key.hash
    cdef size_t i, size = cell.size
    cdef const uint8_t* text = cell.text
    words[0] = cell.kind | <uint64_t>size << 32
    if cell.kind == TEXT:
        for i in range(size // 8):
            word = load_word(text + 8 * i)
            words[1 + i], hash = word, mix_hash(hash, word)
        word = last_word(text, size) if size & 7 else 0
    words[1 + size // 8] = word
    key.count += 2 + size // 8
    key.hash = mix_hash(hash, word) >> 32


cdef inline Cell take_part(const uint64_t** words) noexcept nogil:
    cdef const uint64_t* part = words[0]
    cdef size_t size = part[0] >> 32
    words[0] += 2 + size // 8
    if <uint32_t>part[0] == TEXT:
        return text_cell(<const uint8_t*>(part + 1), size)
    return make(part[0], part[1])
