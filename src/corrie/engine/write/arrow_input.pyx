"""Copying Arrow rows into the batches, without the GIL and with no Python object for a value.

The arrays are in the few forms that `schema.arrow.rows` casts all others to. Only a column that
has no such form goes through Python objects and an encoder.
"""

cimport cython
from libc.stdint cimport int64_t, uint8_t, uint32_t, uintptr_t

from corrie.engine.base.bits cimport get_bit
from corrie.engine.base.gil cimport release_gil_if_long
from corrie.engine.base.memory cimport Buffer, count32, extend, push32
from corrie.engine.base.values cimport (
    BOOLEAN, BYTES, DOUBLE, FLOAT, INT, LONG, NULL_BITS, REFERENCE, Value, integer_bits, is_ascii,
    is_run, null_value, real_bits, text_from_utf8,
)
from corrie.engine.storage.layout cimport OBJECT
from corrie.engine.write.encoders cimport Encoder
from corrie.engine.write.input_batch cimport (
    InputBatch, add_row, give, put_value, run_since, staged,
)

from corrie.engine.base.refusal import Refused


@cython.final
cdef class Column:
    """One array, and where its values go."""

    cdef object array
    cdef object place
    cdef int position
    cdef bint refuses_null
    cdef bint stages_null
    cdef int field_type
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
        set_place(column, place)
        return column

    def __init__(self, array, place, int field_type, batch, children):
        set_place(self, place)
        self.array, self.field_type, self.offset = array, field_type, array.offset
        self.batch, self.children, self.child_count = batch, list(children), len(children)
        self.pointers = Buffer(len(children) * sizeof(void*))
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
        cdef int64_t row = start, length = len(self.array)
        cdef Value record
        try:
            release_gil_if_long(8 * (length - start))
            with nogil:
                while row < length and count32(self.batch.given) < batch_rows:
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
