"""Loads cells from Arrow arrays, without the GIL.

The arrays are in the few forms that `stream.arrow_events` casts all others to.
"""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uintptr_t

from corrie.engine.base.bits cimport get_bit
from corrie.engine.base.memory cimport Buffer
from corrie.stream.core.casts cimport epoch_time, guess
from corrie.stream.core.cells cimport (
    BOOL, INT, NONE, NOT_TEXT, OTHER, TEXT, TOO_LARGE, Cell, bad, make, real_cell, text_cell,
)
from corrie.stream.core.rows cimport Events
from corrie.stream.core.spelling cimport is_plain_ascii, is_text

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
            load_text(column, <const int32_t*>column.values + first, rows, into)
        if column.validity != NULL:
            for i in range(rows):
                if not get_bit(column.validity, first + i):
                    into[i] = make(NONE, 0)
        return 0


cdef void load_text(Column* column, const int32_t* starts, size_t rows, Cell* into) noexcept nogil:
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
