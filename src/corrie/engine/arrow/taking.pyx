"""Finding many keys at once. A batch goes through each cache miss together, so they overlap."""

from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t, uintptr_t

from corrie.engine.base.bits cimport get_bit
from corrie.engine.base.gil cimport release_gil_if_long
from corrie.engine.base.memory cimport Buffer, as32, push32
from corrie.engine.base.slots cimport NOTHING
from corrie.engine.base.values cimport (
    LONG, STRING, Value, integer_bits, is_ascii, null_value, text_from_utf8,
)
from corrie.engine.indexes.key_index cimport (
    KeyIndex, KeyPart, first_slot, hash_key, part_at, prefetch_slot, slots_of,
)
from corrie.engine.indexes.keys cimport KeyCodec
from corrie.engine.indexes.paths cimport MAX_PATHS
from corrie.engine.storage.block cimport prefetch_row, read_value
from corrie.engine.storage.segment cimport ordinal_at, row_at
from corrie.engine.storage.stack cimport is_current

from corrie.engine.base.refusal import Refused


cdef enum:
    BATCH = 64


cdef struct Keys:
    const uint8_t* validity
    const int64_t* numbers  # or the offsets of `text`
    const uint8_t* text
    int64_t offset


def find_each(KeyIndex index, KeyCodec codec, keys):
    """The ordinal of each Python key, or NOTHING."""
    cdef Value[MAX_PATHS] values
    cdef Buffer ordinals = Buffer()
    for key in keys:
        try:
            _owner = codec.encode(key, values)
        except Refused:
            push32(ordinals, NOTHING)
        else:
            push32(ordinals, index.find(values, hash_key(values, index.paths.count)).ordinal)
    return ordinals


def find_array(KeyIndex index, array):
    """The same for a key of one field, and an Arrow array of int64 or large_string to match."""
    cdef bint is_text = index.paths.paths[0].field_type == STRING
    addresses = [0 if buffer is None else buffer.address for buffer in array.buffers()]
    cdef Keys keys = Keys(
        <const uint8_t*><uintptr_t>(addresses[0] if array.null_count else 0),
        <const int64_t*><uintptr_t>addresses[1],
        <const uint8_t*><uintptr_t>(addresses[2] if is_text else 0),
        array.offset,
    )
    cdef size_t size, start = 0, count = len(array)
    cdef Buffer ordinals = Buffer(4 * count), scratch = Buffer()
    cdef Value[BATCH] values
    release_gil_if_long(count)
    with nogil:
        while start < count:
            size = min(<size_t>BATCH, count - start)
            read_keys(&keys, keys.offset + start, size, is_text, values, scratch)
            find_batch(index, values, size, as32(ordinals) + start)
            start += size
    return ordinals


cdef inline int read_keys(
    const Keys* keys, size_t start, size_t size, bint is_text, Value* values, Buffer scratch
) except -1 nogil:
    cdef const int64_t* numbers = keys.numbers + start
    cdef size_t i
    if is_text:
        scratch.reserve(2 * (numbers[size] - numbers[0]))
    cdef uint8_t* spare = scratch.data
    for i in range(size):
        if keys.validity != NULL and not get_bit(keys.validity, start + i):
            values[i] = null_value()
        elif not is_text:
            values[i] = Value(integer_bits(numbers[i], LONG), NULL)
            if values[i].bits == null_value().bits:
                values[i].data = spare  # No record has the least int64; do not take it for null.
        else:
            values[i] = text_key(keys.text + numbers[i], numbers[i + 1] - numbers[i], spare)
            spare += 2 * (numbers[i + 1] - numbers[i])
    return 0


cdef inline Value text_key(const uint8_t* data, size_t size, uint8_t* spare) noexcept nogil:
    if size and is_ascii(data, size):
        return Value(size, data)
    return Value(text_from_utf8(data, size, spare), spare)


cdef inline bint is_impossible(Value value) noexcept nogil:
    return value.bits == null_value().bits and value.data != NULL


cdef inline void find_batch(
    KeyIndex index, const Value* values, size_t size, uint32_t* ordinals
) noexcept nogil:
    cdef const KeyPart* base = part_at(index, 0)
    cdef uint64_t[BATCH] hashes
    cdef uint32_t[BATCH] rows
    cdef size_t i
    for i in range(size):
        hashes[i] = 0 if is_impossible(values[i]) else hash_key(values + i, 1)
        prefetch_slot(base, hashes[i])
    for i in range(size):
        rows[i] = likely_row(base, hashes[i])
        if rows[i] != NOTHING:
            prefetch_row(row_at(&index.stack.base, rows[i]))
    for i in range(size):
        if is_impossible(values[i]):
            ordinals[i] = NOTHING
        elif rows[i] != NOTHING and has_number(index, rows[i], values[i]):
            ordinals[i] = ordinal_at(&index.stack.base, rows[i])
        else:
            ordinals[i] = index.find(values + i, hashes[i]).ordinal


cdef inline uint32_t likely_row(const KeyPart* base, uint64_t hash) noexcept nogil:
    cdef const uint32_t* slots = slots_of(base)
    cdef uint32_t at = first_slot(base, hash)
    while at < base.slot_count and slots[at]:
        if (slots[at] ^ <uint32_t>hash) & ~base.row_mask == 0:
            return (slots[at] & base.row_mask) - 1
        at += 1
    return NOTHING


cdef inline bint has_number(KeyIndex index, uint32_t row, Value key) noexcept nogil:
    """Whether this row of the base is the one record whose key is that number."""
    return (
        index.number_field >= 0
        and not index.has_repeats
        and (not index.stack.depth or is_current(index.stack, &index.stack.base, row))
        and read_value(row_at(&index.stack.base, row), index.number_field).bits == key.bits
    )
