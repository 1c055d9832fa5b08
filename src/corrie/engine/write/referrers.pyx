"""The index from a record to those that refer to it, for one pair of types."""

from libc.stdint cimport uint32_t, uint64_t

from corrie.engine.base.gil cimport release_gil_if_long
from corrie.engine.base.memory cimport Buffer, as32, count32, push32, push64
from corrie.engine.base.sorting cimport sort_unique32
from corrie.engine.indexes.postings cimport Rows, build_postings, rows_under
from corrie.engine.storage.dataset cimport Dataset
from corrie.engine.storage.segment cimport Span, ordinal_at, row_at
from corrie.engine.storage.stack cimport Stack, TypeStack, is_current, span_at
from corrie.engine.write.references cimport find_references, reference_at

from corrie.engine.storage.index_parts import IndexSpec


def referrers_of(Dataset data, referrer_type, target_type, Buffer held):
    """The ordinals of `referrer_type` that refer directly to any of the ordinals `held`."""
    cdef const Stack* stack = &(<TypeStack>data.by_name[referrer_type]).stack
    cdef Buffer part, found = Buffer()
    cdef const Span* span
    cdef Rows hits
    cdef size_t i, hit
    spec = IndexSpec(referrer_type, build_part, (target_type,))
    for level, part in enumerate(data.indexes.parts(data, spec)):
        span = span_at(stack, level)
        for i in range(count32(held)):
            hits = rows_under(part, as32(held)[i])
            for hit in range(hits.count):
                if is_current(stack, span, hits.rows[hit]):
                    push32(found, ordinal_at(span, hits.rows[hit]))
    found.size = 4 * sort_unique32(as32(found), count32(found))
    return found


def build_part(Dataset data, referrer_type, int level, target_type):
    cdef const Stack* stack = &(<TypeStack>data.by_name[referrer_type]).stack
    cdef const Span* span = span_at(stack, level)
    held = data.layouts.by_name.get(target_type)
    cdef int target = -1 if held is None else held.number
    cdef Buffer found = Buffer(), pairs = Buffer()
    cdef uint32_t row
    cdef Py_ssize_t i
    release_gil_if_long(span.row_count)
    with nogil:
        for row in range(span.row_count):
            if is_current(stack, span, row):
                for i in range(find_references(stack.layout, row_at(span, row), found)):
                    if reference_at(found, i).type == target:
                        push64(pairs, <uint64_t>reference_at(found, i).ordinal << 32 | row)
    return build_postings(pairs)
