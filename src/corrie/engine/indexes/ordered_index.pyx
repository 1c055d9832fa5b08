"""The index behind `by_range` and `by_prefix`: a record's values as terms, in order.

A number's term is eight big-endian bytes, and text's is its UTF-8. Nulls and NaNs have none.
"""

from libc.stdint cimport SIZE_MAX, uint8_t, uint32_t
from libc.string cimport memcpy

from corrie.engine.base.gil cimport release_gil_if_long
from corrie.engine.base.memory cimport Buffer, count32, extend, push32
from corrie.engine.base.slots cimport NOTHING, SlotTable, get, scatter
from corrie.engine.base.values cimport NULL_BITS, STRING, Value, decode_text, is_ascii
from corrie.engine.indexes.keys cimport KeyCodec
from corrie.engine.indexes.number_terms cimport append_value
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
    size_t start  # of the terms that are left
    size_t end


cdef struct Search:
    const Stack* stack
    void* found  # a Buffer
    void* seen   # a SlotTable, or NULL if no record has two terms
    size_t limit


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


def search(
    Dataset data, type_name, list parts, bytes low, bytes high, limit,
    *, bint is_descending=False, bint keeps_ties=False, bint may_repeat=True,
):
    """The records with a term from `low` up to but not including `high`, in order, each once.

    It stops at `limit` of them, or with `keeps_ties`, after the term that reaches it.
    """
    cdef Buffer found = Buffer(), buffer = open_cursors(parts, low, high)
    cdef Cursor* cursors = <Cursor*>buffer.data
    cdef SlotTable seen = SlotTable()
    cdef size_t wanted = SIZE_MAX if limit is None else limit
    cdef const Stack* stack = data.stacks + <int>data.layouts.by_name[type_name].number
    cdef Search search = Search(stack, <void*>found, NULL, SIZE_MAX if keeps_ties else wanted)
    cdef int level, count = len(parts)
    cdef size_t at, hit_count = rows_left(cursors, count)
    cdef Term last = Term(NULL, 0)
    if may_repeat:
        search.seen = <void*>seen
        seen.make_room(hit_count if keeps_ties else min(hit_count, wanted))
    release_gil_if_long(min(hit_count, wanted))
    with nogil:
        level = next_level(cursors, count, is_descending)
        while level >= 0:
            at = next_place(cursors + level, is_descending)
            if count32(found) >= wanted:
                if not keeps_ties or compare_terms(term_at(&cursors[level].terms, at), last):
                    break
            last = term_at(&cursors[level].terms, at)
            take_rows(&search, &cursors[level].terms, at, span_at(stack, level))
            cursors[level].start += not is_descending
            cursors[level].end -= is_descending
            level = next_level(cursors, count, is_descending)
    return found


def estimate(list parts, bytes low, bytes high):
    """At least as many records as `search` finds, at the cost of one lookup."""
    cdef Buffer cursors = open_cursors(parts, low, high)
    return rows_left(<Cursor*>cursors.data, len(parts))


cdef Buffer open_cursors(list parts, bytes low, bytes high):
    cdef Buffer buffer = Buffer(len(parts) * sizeof(Cursor))
    cdef Cursor* cursor = <Cursor*>buffer.data
    for part in parts:
        cursor.terms = open_terms(part)
        cursor.start = first_from(&cursor.terms, low)
        cursor.end = max(cursor.start, first_from(&cursor.terms, high))
        cursor += 1
    return buffer


cdef size_t rows_left(const Cursor* cursors, int count) noexcept nogil:
    cdef size_t total = 0
    for cursor in cursors[:count]:
        total += cursor.terms.starts[cursor.end] - cursor.terms.starts[cursor.start]
    return total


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


cdef inline int next_level(const Cursor* cursors, int count, bint is_descending) noexcept nogil:
    cdef int level, best = -1, sign = -1 if is_descending else 1
    cdef Term term, best_term = Term(NULL, 0)
    for level in range(count):
        if cursors[level].start < cursors[level].end:
            term = term_at(&cursors[level].terms, next_place(cursors + level, is_descending))
            if best < 0 or sign * compare_terms(term, best_term) < 0:
                best, best_term = level, term
    return best


cdef inline size_t next_place(const Cursor* cursor, bint is_descending) noexcept nogil:
    return cursor.end - 1 if is_descending else cursor.start


cdef inline int take_rows(
    Search* search, const Terms* terms, size_t at, const Span* span
) except -1 nogil:
    cdef uint32_t i, ordinal
    for i in range(terms.starts[at], terms.starts[at + 1]):
        if count32(<Buffer>search.found) >= search.limit:
            break
        if not is_current(search.stack, span, terms.rows[i]):
            continue
        ordinal = ordinal_at(span, terms.rows[i])
        if search.seen != NULL:
            if get(&(<SlotTable>search.seen).slots, ordinal) != NOTHING:
                continue
            (<SlotTable>search.seen).add(scatter(ordinal), 0)
        push32(<Buffer>search.found, ordinal)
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
