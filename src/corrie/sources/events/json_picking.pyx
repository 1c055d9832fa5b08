"""Picks the fields that a pipeline reads out of JSON objects, with yyjson and without the GIL.

A row must be what `Pipeline.add` makes of the object that Python's `json` reads. So the last of two
equal keys wins, and any text on which the two parsers could disagree is *refused*, which leaves it
to `json`: all that is not strict JSON in UTF-8, is no object, or is near one of Python's limits.
"""

cimport cython
from libc.stdint cimport uint8_t, uint64_t
from libc.string cimport memchr, strpbrk

from corrie.engine.base.gil cimport release_gil_if_long
from corrie.engine.base.memory cimport Buffer, as64, count64, extend, push64
from corrie.sources.events cimport yyjson as yy
from corrie.stream.kernels.batches cimport Rows, restore_text
from corrie.stream.kernels.cells cimport (
    BOOL, INFINITE, INT, NONE, NOT_TEXT, OTHER, TOO_LARGE, Cell, bad, make, real_cell, text_cell,
)


cdef enum:
    MOST_DEPTH = 100
    MOST_DIGITS = 640  # The lowest that Python's limit for an integer can be set.
    SAFE_CHARS = 15  # A double prints a number that is no longer with the same digits.
    BUCKETS = 64

DOUBLE_CHARS = SAFE_CHARS


cdef struct Step:
    const char* name  # NULL for a step into an array.
    size_t size  # The length of the name, or the index in the array.


cdef struct Field:
    Step* steps
    size_t step_count
    bint is_decimal
    Field* next_in_bucket


@cython.final
cdef class Picker:
    """The fields to pick. Any thread may use it."""

    cdef size_t width
    cdef Buffer fields, steps
    cdef list names
    cdef Field* buckets[BUCKETS]  # By the length of a field's first name.
    cdef double cells_share, texts_share  # Bytes of rows for each byte of JSON, the last time.

    def __init__(self, paths, decimal_paths):
        self.width, self.names = len(paths), []
        self.fields = Buffer(self.width * sizeof(Field))
        self.steps = Buffer(sum(map(len, paths)) * sizeof(Step))
        cdef Field* field = <Field*>self.fields.data
        cdef Step* step = <Step*>self.steps.data
        cdef bytes name
        cdef size_t bucket
        for path in paths:
            field[0] = Field(step, len(path), path in decimal_paths, NULL)
            for part in path:
                if isinstance(part, str):
                    name = part.encode(errors="surrogatepass")
                    self.names.append(name)
                    step[0] = Step(name, len(name))
                else:
                    step[0] = Step(NULL, min(part, 1 << 62))
                step += 1
            bucket = field.steps.size % BUCKETS
            field.next_in_bucket, self.buckets[bucket] = self.buckets[bucket], field
            field += 1

    def lines(self, bytes data not None):
        cdef Picked picked = Picked(self)
        cdef const char* at = data
        cdef const char* end = at + len(data)
        cdef const char* line_end
        picked.source = data
        # Growing step by step would touch twice as many new pages.
        picked.rows.cells.reserve(<size_t>(min(self.cells_share, 4) * 1.1 * len(data)))
        picked.rows.texts.reserve(<size_t>(min(self.texts_share, 4) * 1.1 * len(data)))
        release_gil_if_long(len(data) // 32)
        with nogil:
            while at < end:
                line_end = <const char*>memchr(at, c"\n", end - at)
                line_end = line_end if line_end else end
                picked.add_text(at, line_end - at)
                at = line_end + 1
        self.cells_share = picked.rows.cells.size / (len(data) + 1.0)
        self.texts_share = picked.rows.texts.size / (len(data) + 1.0)
        return picked

    def texts(self, texts, size_t skipped_bytes=0):
        """Each of the `bytes` is one event, after a prefix of `skipped_bytes`."""
        cdef Picked picked = Picked(self)
        cdef Buffer places = Buffer()
        cdef bytes text
        cdef size_t i
        picked.source = tuple(texts)
        for text in <tuple>picked.source:
            i = min(skipped_bytes, <size_t>len(text))
            push64(places, <uint64_t>(<const char*>text + i))
            push64(places, len(text) - i)
        release_gil_if_long(2 * count64(places))
        with nogil:
            for i in range(0, count64(places), 2):
                picked.add_text(<const char*>as64(places)[i], as64(places)[i + 1])
        return picked

    def document(self, bytes data not None, size_t most):
        """The rows of one object or of an array of at most `most`, or None if that is refused."""
        cdef Picked picked = Picked(self)
        cdef const char* text = data
        cdef size_t size = len(data)
        cdef bint is_read
        release_gil_if_long(size // 32)
        with nogil:
            is_read = picked.add_document(text, size, most)
        return picked.rows if is_read else None


@cython.final
cdef class Picked:
    """The rows of the texts that were read, and the texts that were refused."""

    cdef readonly Rows rows
    cdef Picker picker
    cdef object source  # Owns the texts.
    cdef Buffer refusals  # Three words each: the rows before it, its address, and its size.
    cdef Buffer found, row
    cdef yy.yyjson_alc* allocator

    def __cinit__(self, Picker picker not None):
        self.picker, self.rows, self.refusals = picker, Rows(picker.width), Buffer()
        self.found = Buffer(picker.width * sizeof(void*))
        self.row = Buffer(picker.width * sizeof(Cell))
        self.allocator = yy.yyjson_alc_dyn_new()

    def __dealloc__(self):
        yy.yyjson_alc_dyn_free(self.allocator)

    @property
    def is_whole(self):
        return self.refusals.size == 0

    def refused(self):
        """Yields each refused text, after the number of rows that came before it."""
        cdef size_t i
        for i in range(0, count64(self.refusals), 3):
            yield (
                as64(self.refusals)[i],
                (<const char*>as64(self.refusals)[i + 1])[:as64(self.refusals)[i + 2]],
            )

    def copy_rows(self, size_t start, size_t end, Rows into not None):
        cdef size_t i, field, width = self.rows.width
        cdef Cell* cells = <Cell*>self.rows.cells.data
        assert end <= self.rows.count and into.width == width
        for i in range(start, end):
            for field in range(width):
                (<Cell*>self.row.data)[field] = restore_text(
                    cells[i * width + field], self.rows.texts
                )
            into.append(<Cell*>self.row.data)

    cdef int add_text(self, const char* text, size_t size) except -1 nogil:
        cdef uint64_t* refusal
        cdef bint is_blank = size == 0 or (size == 1 and text[0] == c"\r")
        if not is_blank and not self.add_document(text, size, 0):
            refusal = <uint64_t*>extend(self.refusals, 3 * 8)
            refusal[0], refusal[1], refusal[2] = self.rows.count, <uint64_t>text, size
        return 0

    cdef bint add_document(self, const char* text, size_t size, size_t most) except -1 nogil:
        # An array is read only if `most` allows one, and may be refused after some of its rows.
        cdef yy.yyjson_doc* document = yy.yyjson_read_opts(
            <char*>text, size, yy.YYJSON_READ_NUMBER_AS_RAW, self.allocator, NULL
        )
        if document == NULL:
            return False
        try:
            if size > 2 * MOST_DEPTH and not is_within_limits(document.root, MOST_DEPTH):
                return False
            if most and yy.yyjson_is_arr(document.root):
                return yy.yyjson_get_len(document.root) <= most and self.add_array(document.root)
            return self.add_object(document.root)
        finally:
            yy.yyjson_doc_free(document)

    cdef bint add_array(self, yy.yyjson_val* array) except -1 nogil:
        cdef yy.yyjson_arr_iter items = yy.yyjson_arr_iter_with(array)
        for _ in range(yy.yyjson_get_len(array)):
            if not self.add_object(yy.yyjson_arr_iter_next(&items)):
                return False
        return True

    cdef bint add_object(self, yy.yyjson_val* event) except -1 nogil:
        if not yy.yyjson_is_obj(event):
            return False
        cdef Field* fields = <Field*>self.picker.fields.data
        cdef yy.yyjson_val** found = <yy.yyjson_val**>self.found.data
        cdef yy.yyjson_obj_iter keys = yy.yyjson_obj_iter_with(event)
        cdef yy.yyjson_val* key
        cdef Field* field
        cdef size_t i, step
        for _ in range(yy.yyjson_get_len(event)):
            key = yy.yyjson_obj_iter_next(&keys)
            field = self.picker.buckets[yy.yyjson_get_len(key) % BUCKETS]
            while field != NULL:
                if yy.yyjson_equals_strn(key, field.steps.name, field.steps.size):
                    found[field - fields] = yy.yyjson_obj_iter_get_val(key)
                field = field.next_in_bucket
        for i in range(self.picker.width):
            for step in range(1, fields[i].step_count):
                found[i] = member(found[i], fields[i].steps[step])
            (<Cell*>self.row.data)[i] = cell_of(found[i], fields[i].is_decimal)
            found[i] = NULL
        self.rows.append(<Cell*>self.row.data)
        return True


cdef yy.yyjson_val* member(yy.yyjson_val* holder, Step step) noexcept nogil:
    if step.name == NULL:
        return yy.yyjson_arr_get(holder, step.size)
    cdef yy.yyjson_obj_iter keys = yy.yyjson_obj_iter_with(holder)
    cdef yy.yyjson_val* key = yy.yyjson_obj_iter_next(&keys)
    cdef yy.yyjson_val* last = NULL
    while key != NULL:
        if yy.yyjson_equals_strn(key, step.name, step.size):
            last = yy.yyjson_obj_iter_get_val(key)
        key = yy.yyjson_obj_iter_next(&keys)
    return last


cdef inline Cell cell_of(yy.yyjson_val* value, bint is_decimal) noexcept nogil:
    cdef size_t size = yy.yyjson_get_len(value)
    if yy.yyjson_is_str(value):
        if size >> 30 or memchr(yy.yyjson_get_str(value), 0, size):
            return bad(NOT_TEXT)
        return text_cell(<const uint8_t*>yy.yyjson_get_str(value), size)
    if yy.yyjson_is_raw(value):
        if is_decimal and size > SAFE_CHARS:
            return number_or_digits(yy.yyjson_get_raw(value), size)
        return number(yy.yyjson_get_raw(value))
    if yy.yyjson_is_bool(value):
        return make(BOOL, yy.yyjson_is_true(value))
    return make(OTHER if yy.yyjson_is_ctn(value) else NONE, 0)


cdef inline Cell number(const char* text) noexcept nogil:
    cdef yy.yyjson_val value
    yy.yyjson_read_number(text, &value, yy.YYJSON_READ_BIGNUM_AS_RAW, NULL, NULL)
    if yy.yyjson_is_sint(&value) or yy.yyjson_is_uint(&value) and yy.yyjson_get_sint(&value) >= 0:
        return make(INT, yy.yyjson_get_sint(&value))
    if yy.yyjson_is_real(&value):
        return real_cell(yy.yyjson_get_real(&value))
    return bad(INFINITE if strpbrk(text, ".eE") else TOO_LARGE)


cdef Cell number_or_digits(const char* text, size_t size) noexcept nogil:
    cdef Cell cell = number(text)
    return cell if cell.kind == INT else text_cell(<const uint8_t*>text, size)


cdef bint is_within_limits(yy.yyjson_val* value, int depth) noexcept nogil:
    if not yy.yyjson_is_ctn(value):
        return not yy.yyjson_is_raw(value) or yy.yyjson_get_len(value) <= MOST_DIGITS
    cdef yy.yyjson_arr_iter items = yy.yyjson_arr_iter_with(value)
    cdef yy.yyjson_obj_iter keys = yy.yyjson_obj_iter_with(value)
    cdef yy.yyjson_val* inner
    for _ in range(yy.yyjson_get_len(value)):
        if yy.yyjson_is_arr(value):
            inner = yy.yyjson_arr_iter_next(&items)
        else:
            inner = yy.yyjson_obj_iter_get_val(yy.yyjson_obj_iter_next(&keys))
        if depth == 0 or not is_within_limits(inner, depth - 1):
            return False
    return True
