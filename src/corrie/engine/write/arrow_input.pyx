"""Copying Arrow rows into the batches, without the GIL and with no Python object for any value.

The arrays are in the few forms that `schema.arrow.rows` casts all others to.
"""

cimport cython
from libc.stdint cimport int64_t, uint8_t, uint32_t, uintptr_t

from corrie.engine.base.bits cimport get_bit
from corrie.engine.base.gil cimport release_gil_if_long
from corrie.engine.base.memory cimport Buffer, count32, extend, push32
from corrie.engine.base.values cimport (
    BOOLEAN, BYTES, DOUBLE, FLOAT, INT, LONG, NULL_BITS, REFERENCE, Value, integer_bits, is_ascii,
    is_run, real_bits, text_from_utf8,
)
from corrie.engine.storage.layout cimport OBJECT
from corrie.engine.write.input_batch cimport InputBatch, add_row, give, put_value, run_since

from corrie.engine.base.refusal import Refused


@cython.final
cdef class Column:
    """One array, and where its values go."""

    cdef object array
    cdef str path
    cdef object null_refusal
    cdef int position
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

    def __init__(self, array, path, null_refusal, int position, int field_type, batch, children):
        """`null_refusal` makes the error for a null, or is None if the value may be one."""
        self.array, self.path, self.null_refusal = array, path, null_refusal
        self.position, self.field_type, self.offset = position, field_type, array.offset
        self.batch, self.children, self.child_count = batch, list(children), len(children)
        self.pointers = Buffer(len(children) * sizeof(void*))
        for i, column in enumerate(self.children):
            (<void**>self.pointers.data)[i] = <void*><Column?>column
        addresses = [0 if buffer is None else buffer.address for buffer in array.buffers()]
        addresses += [0, 0]
        if array.null_count:
            self.validity = <const uint8_t*><uintptr_t>addresses[0]
        self.ends = <const int64_t*><uintptr_t>addresses[1]
        self.values = <const uint8_t*><uintptr_t>addresses[2 if is_run(field_type) else 1]

    def give_some(self, int64_t start, size_t batch_rows):
        """Stages rows from `start` until they end or the batch is full. Returns how many."""
        cdef int64_t row = start, length = len(self.array)
        cdef Value staged
        try:
            release_gil_if_long(8 * (length - start))
            with nogil:
                while row < length and count32(self.batch.given) < batch_rows:
                    encode(self, row, self.batch, &staged)
                    give(self.batch, staged.bits, False)
                    row += 1
        except Refused as refused:
            refused.position = row - start
            raise
        return row - start


cdef inline void* child(Column column, int index) noexcept nogil:
    return (<void**>column.pointers.data)[index]


cdef int encode(Column column, int64_t index, InputBatch owner, Value* into) except -1 nogil:
    """`into` is null, and is a value of a row in the batch `owner`."""
    cdef int64_t at = column.offset + index
    if column.validity != NULL and not get_bit(column.validity, at):
        return 0 if column.null_refusal is None else refuse(column, index)
    cdef int field_type = column.field_type
    if field_type == REFERENCE:
        if column.batch.layout.kind == OBJECT:
            encode_fields(column, index)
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


cdef inline int encode_fields(Column column, int64_t index) except -1 nogil:
    cdef Value* row = add_row(column.batch)
    cdef void* field
    cdef int i
    for i in range(column.child_count):
        field = child(column, i)
        encode(<Column>field, index, column.batch, row + (<Column>field).position)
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
        refused = column.null_refusal()
    elif is_run(column.field_type):
        refused = Refused(cell.as_buffer().to_pybytes(), "which is not UTF-8; decode it first")
    else:
        refused = Refused.out_of_range(cell.as_py(), column.field_type)
    raise refused.inside(column.path)
