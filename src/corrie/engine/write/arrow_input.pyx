"""Copying Arrow rows into the batches, without the GIL and with no Python object for a value.

The arrays are in the few forms that `schema.arrow.rows` casts all others to. Only a column that
has no such form goes through Python objects and an encoder.

The numbers of a root type are copied a column at a time, by `number_columns`. All else goes row by
row, and so do the rows around a number that is refused, so that errors come in the rows' order.
"""

cimport cython
from libc.stdint cimport int64_t, uint8_t, uint32_t, uintptr_t

from corrie.engine.base.bits cimport get_bit
from corrie.engine.base.gil cimport release_gil_if_long
from corrie.engine.base.memory cimport Buffer, as32, count32, extend, push32
from corrie.engine.base.values cimport (
    BOOLEAN, BYTES, DOUBLE, FLOAT, INT, LONG, NULL_BITS, REFERENCE, Value, integer_bits, is_ascii,
    is_run, null_value, real_bits, text_from_utf8,
)
from corrie.engine.storage.layout cimport OBJECT
from corrie.engine.write.encoders cimport Encoder
from corrie.engine.write.input_batch cimport (
    InputBatch, add_row, give, put_value, run_since, staged,
)
from corrie.engine.write.number_columns cimport Numbers, copy_numbers

from corrie.engine.base.refusal import Refused

cdef enum:
    # Of staged values. So many rows at a time stay in the processor's cache.
    TILE_BYTES = 32 << 10
    FEWEST_TILE_ROWS = 16


@cython.final
cdef class Column:
    """One array, and where its values go."""

    cdef readonly size_t value_count  # with those of the columns within it
    cdef object array
    cdef object place
    cdef int position
    cdef bint refuses_null
    cdef bint stages_null
    cdef int field_type
    cdef bint is_narrow  # float32, not float64
    cdef int64_t offset
    cdef const uint8_t* validity
    cdef const uint8_t* values
    cdef const int64_t* ends
    # A reference's own batch, and its fields or members.
    cdef InputBatch batch
    cdef list children
    cdef Buffer pointers
    cdef int child_count
    cdef Encoder encoder
    cdef bint has_encoder  # it or a column within it

    @staticmethod
    def of_values(list values, place, Encoder encoder not None):
        """For what has no Arrow form of its own, such as a union. It is staged with the GIL."""
        cdef Column column = Column.__new__(Column)
        column.array, column.encoder, column.has_encoder = values, encoder, True
        column.value_count = len(values)
        set_place(column, place)
        return column

    def __init__(self, array, place, int field_type, batch, children):
        set_place(self, place)
        self.array, self.field_type, self.offset = array, field_type, array.offset
        self.is_narrow = field_type == FLOAT and array.type.bit_width == 32
        self.batch, self.children, self.child_count = batch, list(children), len(children)
        self.pointers = Buffer(len(children) * sizeof(void*))
        self.value_count = len(array) + sum([column.value_count for column in children])
        for i, column in enumerate(self.children):
            (<void**>self.pointers.data)[i] = <void*><Column?>column
            self.has_encoder |= (<Column>column).has_encoder
        addresses = [0 if buffer is None else buffer.address for buffer in array.buffers()]
        addresses += [0, 0]
        if array.null_count:
            self.validity = <const uint8_t*><uintptr_t>addresses[0]
        self.ends = <const int64_t*><uintptr_t>addresses[1]
        self.values = <const uint8_t*><uintptr_t>addresses[2 if is_run(field_type) else 1]

    def give_some(self, int64_t start, size_t batch_rows):
        """Stages rows from `start` until they end or the batch is full. Returns how many."""
        cdef int64_t row = start, tile_end
        cdef int64_t room = <int64_t>batch_rows - <int64_t>count32(self.batch.given)
        cdef int64_t end = min(<int64_t>len(self.array), start + room)
        cdef size_t row_bytes = max(self.batch.layout.value_count, 1) * sizeof(Value)
        cdef int64_t tile_rows = max(TILE_BYTES // row_bytes, <size_t>FEWEST_TILE_ROWS)
        cdef Buffer others = fields_by_row(self)
        cdef bint has_numbers
        cdef Value record
        try:
            release_gil_if_long(8 * (len(self.array) - start))
            with nogil:
                while row < end:
                    tile_end = min(row + tile_rows, end)
                    has_numbers = others is not None and stage_numbers(self, row, tile_end - row)
                    while row < tile_end:
                        if has_numbers:
                            record.bits = complete_row(self, row, others)
                        else:
                            encode(self, row, self.batch, &record)
                        give(self.batch, record.bits, False)
                        row += 1
        except Refused as refused:
            refused.position = row - start
            raise
        return row - start


cdef int set_place(Column column, object place) except -1:
    column.place, column.position, column.stages_null = place, place.position, place.stages_null
    column.refuses_null = place.null_refusal is not None
    return 0


cdef inline void* child(Column column, int index) noexcept nogil:
    return (<void**>column.pointers.data)[index]


cdef inline bint is_number(Column column) noexcept nogil:
    return column.field_type in (INT, LONG, FLOAT, DOUBLE, BOOLEAN)


cdef Buffer fields_by_row(Column root):
    """The children that are no numbers, or None if the rows cannot be staged by columns."""
    if root.has_encoder or root.validity != NULL or stages_into(root, root.batch):
        return None
    cdef Buffer others = Buffer()
    cdef int i
    for i in range(root.child_count):
        if not is_number(<Column>child(root, i)):
            push32(others, i)
    return others


cdef bint stages_into(Column column, InputBatch batch) except -1:
    cdef Column inner
    for inner in column.children:
        if inner.batch is batch or stages_into(inner, batch):
            return True
    return False


cdef bint stage_numbers(Column root, int64_t first, int64_t count) except -1 nogil:
    """Fills in the numbers of rows beyond the batch's end. Fails if one of them is refused."""
    cdef int i, width = root.batch.layout.value_count
    cdef size_t at, size = count * width * sizeof(Value)
    cdef Value* rows = <Value*>extend(root.batch.values, size)
    cdef void* field
    root.batch.values.size -= size
    if root.child_count < width:
        for at in range(<size_t>count * width):
            rows[at] = null_value()
    for i in range(root.child_count):
        field = child(root, i)
        if is_number(<Column>field) and not copy_numbers(
            numbers_of(<Column>field), first, count, rows + (<Column>field).position, width
        ):
            return False
    return True


cdef inline Numbers numbers_of(Column column) noexcept nogil:
    return Numbers(
        column.values, column.validity, column.offset, column.field_type, column.is_narrow,
        column.refuses_null,
    )


cdef inline int64_t complete_row(Column root, int64_t index, Buffer others) except -1 nogil:
    """Takes the next row of `stage_numbers` into the batch, and gives it its other fields."""
    cdef Value* row = staged(root.batch, root.batch.count)
    cdef void* field
    cdef size_t i
    root.batch.values.size += root.batch.layout.value_count * sizeof(Value)
    root.batch.count += 1
    # All of them first, since a row that is refused halfway stays in the batch.
    for i in range(count32(others)):
        row[(<Column>child(root, as32(others)[i])).position] = null_value()
    for i in range(count32(others)):
        field = child(root, as32(others)[i])
        encode(<Column>field, index, root.batch, row + (<Column>field).position)
    return root.batch.count - 1


cdef int encode(Column column, int64_t index, InputBatch owner, Value* into) except -1 nogil:
    """`into` is null, and is for a row in the batch `owner`."""
    if column.has_encoder and column.encoder is not None:
        return encode_value(column, index, into)
    cdef int64_t at = column.offset + index
    if column.validity != NULL and not get_bit(column.validity, at) and not column.stages_null:
        return refuse(column, index) if column.refuses_null else 0
    cdef int field_type = column.field_type
    if field_type == REFERENCE:
        if column.batch.layout.kind == OBJECT:
            into.bits = encode_fields(column, index)
        else:
            encode_members(column, column.ends[at], column.ends[at + 1])
            into.bits = column.batch.count - 1
    elif field_type == INT or field_type == LONG:
        into.bits = integer_bits((<const int64_t*>column.values)[at], field_type)
    elif column.is_narrow:
        into.bits = real_bits((<const float*>column.values)[at], FLOAT)
    elif field_type == FLOAT or field_type == DOUBLE:
        into.bits = real_bits((<const double*>column.values)[at], field_type)
    elif field_type == BOOLEAN:
        into.bits = get_bit(column.values, at)
    else:
        encode_run(column, column.ends[at], column.ends[at + 1], owner, into)
    return refuse(column, index) if into.bits == NULL_BITS else 0


cdef inline int64_t encode_fields(Column column, int64_t index) except -1 nogil:
    cdef Value* row = add_row(column.batch)
    cdef uint32_t position = column.batch.count - 1
    cdef Value value
    cdef void* field
    cdef int i
    for i in range(column.child_count):
        field = child(column, i)
        if (<Column>field).has_encoder:
            # An encoder may add rows of this very type, which moves the one being filled.
            value = null_value()
            encode(<Column>field, index, column.batch, &value)
            row = staged(column.batch, position)
            row[(<Column>field).position] = value
        else:
            encode(<Column>field, index, column.batch, row + (<Column>field).position)
    return position


cdef int encode_value(Column column, int64_t index, Value* into) except -1 with gil:
    value = column.array[index]
    try:
        if value is None and column.refuses_null:
            raise column.place.null_refusal()
        if value is not None or column.stages_null:
            into.bits = column.encoder.encode(value)
    except Refused as refused:
        raise column.place.locate(refused)
    return 0


cdef inline int encode_members(Column column, int64_t first, int64_t end) except -1 nogil:
    cdef size_t start = column.batch.runs.size
    cdef int64_t index
    cdef Value member
    cdef int i
    for index in range(first, end):
        for i in range(column.child_count):
            encode(<Column>child(column, i), index, column.batch, &member)
            push32(column.batch.runs, <uint32_t>member.bits)
    add_row(column.batch)[0] = run_since(column.batch, start)
    return 0


cdef inline int encode_run(
    Column column, int64_t first, int64_t end, InputBatch owner, Value* into
) except -1 nogil:
    cdef const uint8_t* data = column.values + first
    cdef size_t start = owner.runs.size, size = end - first
    cdef int64_t written
    if size == 0:
        into[0] = run_since(owner, start)
    elif column.field_type == BYTES or is_ascii(data, size):
        put_value(owner, into, Value(size, data))
    else:
        written = text_from_utf8(data, size, extend(owner.runs, 2 * size))
        if written >= 0:  # Otherwise the value stays null, which the caller refuses.
            owner.runs.size = start + written
            into[0] = run_since(owner, start)
    return 0


cdef int refuse(Column column, int64_t index) except -1 with gil:
    cell = column.array[index]
    if not cell.is_valid:
        refused = column.place.null_refusal()
    elif is_run(column.field_type):
        refused = Refused(cell.as_buffer().to_pybytes(), "which is not UTF-8; decode it first")
    else:
        refused = Refused.out_of_range(cell.as_py(), column.field_type)
    raise column.place.locate(refused)
