"""The index behind `by_range` and `by_prefix`: a record's values as terms, in order.

A number's term is eight big-endian bytes, and text's is its UTF-8. Nulls and NaNs have none.
"""

from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from corrie.engine.base.bits cimport swap_bytes, unzigzag
from corrie.engine.base.gil cimport release_gil_if_long
from corrie.engine.base.memory cimport Buffer, extend, push32
from corrie.engine.base.slots cimport NOTHING, SlotTable, get, scatter
from corrie.engine.base.values cimport (
    BYTES, DOUBLE, FLOAT, INT, LONG, NULL_BITS, STRING, Value, decode_text, is_ascii, real_of,
)
from corrie.engine.indexes.keys cimport KeyCodec
from corrie.engine.indexes.paths cimport MAX_PATHS
from corrie.engine.indexes.terms cimport Term, TermList, Terms, compare_terms, open_terms, term_at
from corrie.engine.indexes.walking cimport Walk
from corrie.engine.storage.dataset cimport Dataset
from corrie.engine.storage.segment cimport Span, ordinal_at, row_at
from corrie.engine.storage.stack cimport Stack, is_current, span_at

from corrie.engine.indexes.text_terms import text_terms


cdef struct Context:
    void* terms    # a TermList
    void* non_ascii  # a Buffer of NonAscii
    const int* types
    int count
    bint folds
    bint splits
    uint32_t row


cdef struct NonAscii:
    # Text beyond ASCII, which waits for Python to fold and split it.
    Value text
    uint32_t row


cdef struct Cursor:
    Terms terms
    size_t at
    size_t end


def build_part(Dataset data, type_name, int level, paths, bint folds, bint splits):
    cdef Walk walk = Walk(data, type_name, paths)
    cdef const Span* span = span_at(walk.stack, level)
    cdef TermList terms = TermList()
    cdef Buffer non_ascii = Buffer()
    cdef Context context = Context(
        <void*>terms, <void*>non_ascii, &walk.types[0], walk.count, folds, splits, 0
    )
    cdef uint32_t row
    release_gil_if_long(4 * <size_t>span.row_count)
    with nogil:
        for row in range(span.row_count):
            if is_current(walk.stack, span, row):
                context.row = row
                walk.run(row_at(span, row), ordinal_at(span, row), add_terms, &context)
    cdef const NonAscii* waiting = <const NonAscii*>non_ascii.data
    cdef bytes term
    cdef size_t i
    for i in range(non_ascii.size // sizeof(NonAscii)):
        text = decode_text(waiting[i].text.data, waiting[i].text.bits)
        for term in text_terms(text, folds, splits):
            memcpy(extend(terms.text, len(term)), <const char*>term, len(term))
            terms.add(terms.text.size - len(term), waiting[i].row)
    return terms.finish()


def number_term(KeyCodec codec, value):
    """The term of anything but text, or None if it has none. Raises Refused."""
    cdef Value[MAX_PATHS] values
    cdef Buffer term = Buffer()
    _owner = codec.encode(value, values)
    cdef int i
    for i in range(codec.paths.count):
        if not append_value(term, values[i], codec.paths.paths[i].field_type):
            return None
    return bytes(term)


def search(Dataset data, type_name, list parts, bytes low, bytes high):
    """The records with a term from `low` up to but not including `high`, in order, each once."""
    cdef int number = data.layouts.by_name[type_name].number
    cdef const Stack* stack = data.stacks + number
    cdef Buffer found = Buffer(), buffer = Buffer(len(parts) * sizeof(Cursor))
    cdef Cursor* cursors = <Cursor*>buffer.data
    cdef SlotTable seen = SlotTable()
    cdef size_t hit_count = 0
    cdef int level, count = len(parts)
    for level in range(count):
        cursors[level].terms = open_terms(parts[level])
        cursors[level].at = first_from(&cursors[level].terms, low)
        cursors[level].end = max(cursors[level].at, first_from(&cursors[level].terms, high))
        hit_count += cursors[level].terms.starts[cursors[level].end]
        hit_count -= cursors[level].terms.starts[cursors[level].at]
    seen.make_room(hit_count)
    release_gil_if_long(hit_count)
    with nogil:
        level = least(cursors, count)
        while level >= 0:
            take_term(cursors + level, stack, span_at(stack, level), seen, found)
            level = least(cursors, count)
    return found


cdef size_t first_from(const Terms* terms, bytes bound) except? 0:
    if bound is None:
        return terms.count
    cdef Term sought = Term(<const uint8_t*><const char*>bound, len(bound))
    cdef size_t middle, low = 0, high = terms.count
    while low < high:
        middle = (low + high) // 2
        if compare_terms(term_at(terms, middle), sought) < 0:
            low = middle + 1
        else:
            high = middle
    return low


cdef inline int least(const Cursor* cursors, int count) noexcept nogil:
    cdef int level, best = -1
    for level in range(count):
        if cursors[level].at < cursors[level].end:
            if best < 0 or compare_terms(next_term(cursors + level), next_term(cursors + best)) < 0:
                best = level
    return best


cdef inline Term next_term(const Cursor* cursor) noexcept nogil:
    return term_at(&cursor.terms, cursor.at)


cdef inline int take_term(
    Cursor* cursor, const Stack* stack, const Span* span, SlotTable seen, Buffer found
) except -1 nogil:
    cdef uint32_t i, ordinal
    for i in range(cursor.terms.starts[cursor.at], cursor.terms.starts[cursor.at + 1]):
        ordinal = ordinal_at(span, cursor.terms.rows[i])
        if is_current(stack, span, cursor.terms.rows[i]) and get(&seen.slots, ordinal) == NOTHING:
            seen.add(scatter(ordinal), 0)
            push32(found, ordinal)
    cursor.at += 1
    return 0


cdef int add_terms(void* opaque, const Value* values, uint32_t selected) except -1 nogil:
    cdef Context* context = <Context*>opaque
    cdef size_t start = (<TermList>context.terms).text.size
    cdef int i
    if context.types[0] == STRING:
        return 0 if values[0].bits == NULL_BITS else add_text(context, values[0])
    for i in range(context.count):
        if not append_value((<TermList>context.terms).text, values[i], context.types[i]):
            return 0
    return (<TermList>context.terms).add(start, context.row)


cdef inline int add_text(Context* context, Value text) except -1 nogil:
    """Does for ASCII what `text_terms` does."""
    cdef NonAscii* waiting
    if not is_ascii(text.data, text.bits):
        waiting = <NonAscii*>extend(<Buffer>context.non_ascii, sizeof(NonAscii))
        waiting.text, waiting.row = text, context.row
        return 0
    cdef size_t i, start = (<TermList>context.terms).text.size
    cdef uint8_t byte
    # One step past the end closes the last word. Setting the bit 32 makes a letter lower case.
    for i in range(text.bits + context.splits):
        byte = text.data[i] if i < text.bits else 0
        if not context.splits or b"0" <= byte <= b"9" or b"a" <= byte | 32 <= b"z":
            if context.folds and b"A" <= byte <= b"Z":
                byte |= 32
            extend((<TermList>context.terms).text, 1)[0] = byte
        elif (<TermList>context.terms).text.size > start:
            (<TermList>context.terms).add(start, context.row)
            start = (<TermList>context.terms).text.size
    return 0 if context.splits else (<TermList>context.terms).add(start, context.row)


cdef inline bint append_value(Buffer term, Value value, int field_type) except -1 nogil:
    cdef uint64_t bits = value.bits, top = <uint64_t>1 << 63
    cdef double real
    if bits == NULL_BITS:
        return False
    if field_type == BYTES:
        memcpy(extend(term, bits), value.data, bits)
        return True
    if field_type == INT or field_type == LONG:
        bits = <uint64_t>unzigzag(bits) ^ top
    elif field_type == FLOAT or field_type == DOUBLE:
        real = real_of(bits, field_type) + 0.0  # Adding zero turns -0.0 into 0.0.
        if real != real:
            return False
        memcpy(&bits, &real, 8)
        bits = ~bits if bits & top else bits | top
    bits = swap_bytes(bits)
    memcpy(extend(term, 8), &bits, 8)
    return True
