"""The index behind `by`: postings under the hash of each value that a record's paths lead to.

It stores no values. A hit is confirmed by walking the record again, which also finds what `select`
asks for.
"""

from libc.stdint cimport uint32_t, uint64_t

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
from corrie.engine.storage.stack cimport is_current, span_at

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


def search(Dataset data, type_name, paths, select, list parts, KeyCodec codec, key):
    """The ordinals of the matching records, or of what is selected in them, each once."""
    cdef Walk walk = Walk(data, type_name, paths, select)
    cdef Value[MAX_PATHS] given, sought
    cdef Buffer part, found = Buffer()
    try:
        _owner = codec.encode(key, given)
    except Refused:
        return found
    cdef Context context = Context(<void*>found, &walk.types[0], walk.count, 0, &sought[0])
    without_signed_zeros(&context, given, sought)
    cdef uint32_t i, row, hash = hash_key(sought, walk.count) >> 32
    cdef const Span* span
    cdef Rows hits
    for level, part in enumerate(parts):
        span, hits = span_at(walk.stack, level), rows_under(part, hash)
        release_gil_if_long(hits.count)
        with nogil:
            for i in range(hits.count):
                row = hits.rows[i]
                if is_current(walk.stack, span, row):
                    walk.run(row_at(span, row), ordinal_at(span, row), add_if_sought, &context)
    found.size = 4 * sort_unique32(as32(found), count32(found))
    return found


cdef int add_pair(void* opaque, const Value* values, uint32_t selected) except -1 nogil:
    cdef Context* context = <Context*>opaque
    cdef Value[MAX_PATHS] key
    without_signed_zeros(context, values, key)
    return push64(<Buffer>context.out, hash_key(key, context.count) >> 32 << 32 | context.row)


cdef int add_if_sought(void* opaque, const Value* values, uint32_t selected) except -1 nogil:
    cdef Context* context = <Context*>opaque
    cdef Value[MAX_PATHS] key
    without_signed_zeros(context, values, key)
    if selected != NOTHING and same_values(key, context.sought, context.count):
        push32(<Buffer>context.out, selected)
    return 0


cdef inline void without_signed_zeros(
    const Context* context, const Value* values, Value* out
) noexcept nogil:
    # In Python, -0.0 equals 0.0.
    cdef int i
    for i in range(context.count):
        out[i] = values[i]
        if context.types[i] == FLOAT or context.types[i] == DOUBLE:
            if out[i].bits == <uint64_t>1 << (31 if context.types[i] == FLOAT else 63):
                out[i].bits = 0
