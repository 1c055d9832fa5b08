"""Batches of events, from which a frame loads its input cells without the GIL.

`Rows` owns copies of its cells. `ArrowBatch` reads Arrow arrays in place, in the few types that
`ingest.arrow_events` casts all others to.
"""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uintptr_t

from corrie.engine.base.bits cimport get_bit, set_bit, word_bytes
from corrie.engine.base.memory cimport Buffer, as64, extend
from corrie.stream.kernels.casts cimport epoch_time, guess
from corrie.stream.kernels.cells cimport (
    BOOL, INT, NONE, NOT_TEXT, OTHER, TEXT, TOO_LARGE, Cell, bad, is_plain_ascii, is_text, make,
    real_cell, text_cell, to_value,
)


cdef class Events:
    cdef int load(self, size_t field, size_t start, size_t rows, Cell* into) except -1 nogil:
        return 0


@cython.final
cdef class Rows(Events):
    def __init__(self, size_t width, size_t expected=0):
        self.width, self.cells, self.texts = width, Buffer(), Buffer()
        self.cells.reserve(expected * width * sizeof(Cell))
        # These are the reprs of values that were added as events, but are not dicts or objects.
        self.non_events = []

    @property
    def size_bytes(self):
        return self.cells.size + self.texts.size

    cdef int append(self, const Cell* row) except -1 nogil:
        cdef Cell* into = <Cell*>extend(self.cells, self.width * sizeof(Cell))
        cdef size_t i
        for i in range(self.width):
            into[i] = row[i]
            store_text(into + i, self.texts)
        self.count += 1
        return 0

    cdef int load(self, size_t field, size_t start, size_t rows, Cell* into) except -1 nogil:
        cdef Cell* cells = <Cell*>self.cells.data + start * self.width + field
        cdef size_t i
        for i in range(rows):
            into[i] = restore_text(cells[i * self.width], self.texts)
        return 0

    def column(self, size_t field):
        """The values of one field, and the set of their kinds."""
        cdef Cell* cells = <Cell*>self.cells.data + field
        cdef size_t i
        cdef int kinds = 0
        cdef list values = []
        for i in range(self.count):
            kinds |= 1 << cells[i * self.width].kind
            values.append(to_value(restore_text(cells[i * self.width], self.texts)))
        return values, kinds

    def arrow_buffers(self, size_t field, bint as_text):
        """One field as the buffers of a large_string or an int64. Any other value is null."""
        cdef Buffer valid = Buffer(word_bytes(self.count)), words = Buffer(8 * (self.count + 1))
        cdef Buffer texts = Buffer()
        cdef Cell cell
        cdef size_t i
        for i in range(self.count):
            cell = restore_text((<Cell*>self.cells.data)[i * self.width + field], self.texts)
            if cell.kind == TEXT if as_text else cell.kind == INT:
                set_bit(valid.data, i)
                store_text(&cell, texts)
            as64(words)[i + as_text] = texts.size if as_text else cell.integer
        return [valid, words, texts] if as_text else [valid, words]

    def count_with_nulls(self):
        cdef const Cell* cells = <Cell*>self.cells.data
        cdef size_t i, field, count = 0
        cdef bint has_null
        for i in range(self.count):
            has_null = False
            for field in range(self.width):
                has_null |= cells[i * self.width + field].kind == NONE
            count += has_null
        return count

    def greatest(self, size_t field):
        """The latest time in a field that holds only times."""
        cdef size_t i
        return max([(<Cell*>self.cells.data)[i * self.width + field].integer
                    for i in range(self.count)])

    def merge(self, Rows other):
        cdef Cell* cells = <Cell*>extend(self.cells, other.cells.size)
        cdef size_t i
        for i in range(other.count * self.width):
            cells[i] = restore_text((<Cell*>other.cells.data)[i], other.texts)
            store_text(cells + i, self.texts)
        self.count += other.count

    def clear(self):
        self.count = self.cells.size = self.texts.size = 0
        self.non_events = []


@cython.final
cdef class Joined(Events):
    """The same events with more fields, which follow the first `width`."""

    cdef Events first, more
    cdef size_t width
    cdef public size_t missed  # How many of its lookups found no record.

    def __init__(self, Events first not None, size_t width, Events more not None):
        assert first.count == more.count
        self.count, self.first, self.width, self.more = first.count, first, width, more

    cdef int load(self, size_t field, size_t start, size_t rows, Cell* into) except -1 nogil:
        if field < self.width:
            return self.first.load(field, start, rows, into)
        return self.more.load(field - self.width, start, rows, into)


cdef enum:
    ABSENT, OPAQUE, BOOLEAN, SIGNED, UNSIGNED, DOUBLE, TIMESTAMP, STRING, UNTYPED

FORMS = ("absent", "opaque", "bool", "int64", "uint64", "double", "timestamp", "string", "untyped")

NANOS = {"s": 1_000_000_000, "ms": 1_000_000, "us": 1_000, "ns": 1}


cdef struct Column:
    int form
    int64_t unit_nanos
    size_t offset
    const uint8_t* validity
    const uint8_t* values
    const uint8_t* texts


@cython.final
cdef class ArrowBatch(Events):
    cdef Buffer columns
    cdef list arrays

    def __init__(self, size_t count, columns):
        """Each column is the name of a form and an array, or None if the form is "absent"."""
        cdef Column* column
        self.count, self.arrays = count, list(columns)
        self.columns = Buffer(len(self.arrays) * sizeof(Column))
        for i, (form, array) in enumerate(self.arrays):
            column = <Column*>self.columns.data + <size_t>i
            column.form = FORMS.index(form)
            if column.form == ABSENT:
                continue
            assert <size_t>len(array) == count
            addresses = [0 if buffer is None else buffer.address for buffer in array.buffers()]
            addresses += [0, 0]
            column.offset = array.offset
            column.validity = <const uint8_t*><uintptr_t>(addresses[0] if array.null_count else 0)
            column.values = <const uint8_t*><uintptr_t>addresses[1]
            column.texts = <const uint8_t*><uintptr_t>addresses[2]
            if column.form == TIMESTAMP:
                column.unit_nanos = NANOS[array.type.unit]

    cdef int load(self, size_t field, size_t start, size_t rows, Cell* into) except -1 nogil:
        cdef Column* column = <Column*>self.columns.data + field
        cdef size_t i, first = column.offset + start
        cdef int64_t unit_nanos = column.unit_nanos
        cdef const int64_t* integers = <const int64_t*>column.values + first
        if column.form <= OPAQUE:
            for i in range(rows):
                into[i] = make(NONE if column.form == ABSENT else OTHER, 0)
        elif column.form == BOOLEAN:
            for i in range(rows):
                into[i] = make(BOOL, get_bit(column.values, first + i))
        elif column.form == SIGNED:
            for i in range(rows):
                into[i] = make(INT, integers[i])
        elif column.form == UNSIGNED:
            for i in range(rows):
                into[i] = make(INT, integers[i]) if integers[i] >= 0 else bad(TOO_LARGE)
        elif column.form == DOUBLE:
            for i in range(rows):
                into[i] = real_cell((<const double*>integers)[i])
        elif column.form == TIMESTAMP:
            for i in range(rows):
                into[i] = epoch_time(make(INT, integers[i]), unit_nanos)
        else:
            load_strings(column, <const int32_t*>column.values + first, rows, into)
        if column.validity != NULL:
            for i in range(rows):
                if not get_bit(column.validity, first + i):
                    into[i] = make(NONE, 0)
        return 0


cdef void load_strings(
    Column* column, const int32_t* starts, size_t rows, Cell* into
) noexcept nogil:
    cdef const uint8_t* texts = column.texts
    cdef size_t i
    for i in range(rows):
        into[i] = text_cell(texts + starts[i], starts[i + 1] - starts[i])
    if not is_plain_ascii(column.texts + starts[0], starts[rows] - starts[0]):
        for i in range(rows):
            if not is_text(into[i].text, into[i].size):
                into[i] = bad(NOT_TEXT)
    if column.form == UNTYPED:
        for i in range(rows):
            if into[i].kind == TEXT:
                into[i] = guess(into[i])
