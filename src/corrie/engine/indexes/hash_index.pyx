"""The index behind `by`: postings under the hash of each value that a record's paths lead to.

It stores no values. A hit is confirmed by walking the record again, which also finds what `select`
asks for.
"""

from libc.stdint cimport SIZE_MAX, uint32_t, uint64_t

from corrie.engine.base.gil cimport release_gil_if_long
from corrie.engine.base.memory cimport Buffer, as32, count32, push32, push64
from corrie.engine.base.slots cimport NOTHING
from corrie.engine.base.sorting cimport sort_unique32
from corrie.engine.base.values cimport DOUBLE, FLOAT, Value, same_values
from corrie.engine.indexes.key_index cimport hash_key
from corrie.engine.indexes.keys cimport KeyCodec
from corrie.engine.indexes.paths cimport MAX_PATHS
from corrie.engine.indexes.postings cimport Rows, build_postings, rows_under
from corrie.engine.indexes.walking cimport Walk
from corrie.engine.storage.dataset cimport Dataset
from corrie.engine.storage.segment cimport Span, ordinal_at, row_at
from corrie.engine.storage.stack cimport Stack, is_current, span_at

from functools import partial

from corrie.engine.base.refusal import Refused
from corrie.engine.base.resources import ranges, run_all
from corrie.engine.storage import ordinals


cdef struct Context:
    void* out            # a Buffer
    const int* types
    int count
    uint32_t row         # while building
    const Value* sought  # while searching


def build_part(Dataset data, type_name, int level, paths):
    row_count = data.by_name[type_name].segments[level].row_count
    tasks = [partial(pairs_of, data, type_name, level, paths, *rows) for rows in ranges(row_count)]
    return build_postings(ordinals.concatenate(run_all(tasks, row_count)))


def pairs_of(Dataset data, type_name, int level, paths, uint32_t start, uint32_t end):
    cdef Walk walk = Walk(data, type_name, paths)
    cdef const Span* span = span_at(walk.stack, level)
    cdef Buffer pairs = Buffer()
    cdef Context context = Context(<void*>pairs, &walk.types[0], walk.count, 0, NULL)
    cdef uint32_t row
    release_gil_if_long(4 * <size_t>(end - start))
    with nogil:
        for row in range(start, end):
            if is_current(walk.stack, span, row):
                context.row = row
                walk.run(row_at(span, row), ordinal_at(span, row), add_pair, &context)
    return pairs


def search(Dataset data, type_name, paths, select, list parts, KeyCodec codec, key, limit):
    """The ordinals of the matching records, or of what is selected in them, each once.

    It stops at `limit` records, which are the first of those that it would find without one.
    """
    cdef Walk walk = Walk(data, type_name, paths, select)
    cdef Value[MAX_PATHS] sought
    cdef Buffer part, found = Buffer()
    try:
        _owner = encode(codec, key, sought)
    except Refused:
        return found
    cdef Context context = Context(<void*>found, &walk.types[0], walk.count, 0, &sought[0])
    cdef uint32_t i, row, hash = hash_key(sought, walk.count) >> 32
    cdef size_t wanted = SIZE_MAX if limit is None else limit
    cdef const Span* span
    cdef Rows hits
    for level, part in enumerate(parts):
        span, hits = span_at(walk.stack, level), rows_under(part, hash)
        release_gil_if_long(min(hits.count, wanted))
        with nogil:
            for i in range(hits.count):
                row = hits.rows[i]
                if count32(found) >= wanted:
                    break
                if is_current(walk.stack, span, row):
                    walk.run(row_at(span, row), ordinal_at(span, row), add_if_sought, &context)
    if select:
        found.size = 4 * sort_unique32(as32(found), count32(found))
    return found


def hashes_of(KeyCodec codec, keys):
    """For `estimate` and `candidates`: each once, and none for a key that no record could have."""
    cdef Value[MAX_PATHS] sought
    cdef Buffer hashes = Buffer()
    for key in keys:
        try:
            _owner = encode(codec, key, sought)
        except Refused:
            continue
        push32(hashes, hash_key(sought, codec.paths.count) >> 32)
    hashes.size = 4 * sort_unique32(as32(hashes), count32(hashes))
    return hashes


def estimate(list parts, Buffer hashes):
    """At least as many records as have the hashes, at the cost of one lookup for each."""
    cdef size_t count = 0
    for hash in as32(hashes)[:count32(hashes)]:
        for part in parts:
            count += rows_under(part, hash).count
    return count


def candidates(Dataset data, type_name, list parts, Buffer hashes, limit):
    """The records that have each hash in turn, unconfirmed, and `limit` at most."""
    cdef const Stack* stack = data.stacks + <int>data.layouts.by_name[type_name].number
    cdef size_t wanted = SIZE_MAX if limit is None else limit
    cdef Buffer part, found = Buffer(4 * min(<size_t>estimate(parts, hashes), wanted))
    cdef const Span* span
    cdef Rows hits
    cdef uint32_t i
    found.size = 0
    for hash in as32(hashes)[:count32(hashes)]:
        for level, part in enumerate(parts):
            span, hits = span_at(stack, level), rows_under(part, hash)
            release_gil_if_long(min(hits.count, wanted))
            with nogil:
                for i in range(hits.count):
                    if count32(found) >= wanted:
                        break
                    if is_current(stack, span, hits.rows[i]):
                        push32(found, ordinal_at(span, hits.rows[i]))
    return found


cdef object encode(KeyCodec codec, object key, Value* sought):
    owner = codec.encode(key, sought)
    for i in range(codec.paths.count):
        sought[i] = without_signed_zero(sought[i], codec.paths.paths[i].field_type)
    return owner


cdef int add_pair(void* opaque, const Value* values, uint32_t selected) except -1 nogil:
    cdef Context* context = <Context*>opaque
    cdef Value[MAX_PATHS] key
    without_signed_zeros(context, values, key)
    return push64(<Buffer>context.out, hash_key(key, context.count) >> 32 << 32 | context.row)


cdef int add_if_sought(void* opaque, const Value* values, uint32_t selected) except -1 nogil:
    cdef Context* context = <Context*>opaque
    cdef Value[MAX_PATHS] key
    cdef size_t count = count32(<Buffer>context.out)
    if selected == NOTHING or (count and as32(<Buffer>context.out)[count - 1] == selected):
        return 0  # A record can have the value twice.
    without_signed_zeros(context, values, key)
    if same_values(key, context.sought, context.count):
        push32(<Buffer>context.out, selected)
    return 0


cdef inline void without_signed_zeros(
    const Context* context, const Value* values, Value* out
) noexcept nogil:
    cdef int i
    for i in range(context.count):
        out[i] = without_signed_zero(values[i], context.types[i])


cdef inline Value without_signed_zero(Value value, int field_type) noexcept nogil:
    # In Python, -0.0 equals 0.0.
    if field_type == FLOAT or field_type == DOUBLE:
        if value.bits == <uint64_t>1 << (31 if field_type == FLOAT else 63):
            value.bits = 0
    return value
