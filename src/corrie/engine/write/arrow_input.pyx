"""Copying Arrow rows into the batches, without the GIL and with no Python object for a value.

The arrays are in the few forms that `schema.arrow.rows` casts all others to. Only a column that
has no such form goes through Python objects and an encoder.

Rows are copied a tile at a time, and each tile column by column. What is irregular, such as a list
with nulls in it, goes value by value. If a value is refused, the tile is staged again row by row,
so that errors come in the rows' order. What the first try left in the batches is never given.
"""

cimport cython
from libc.stdint cimport int64_t, uint8_t, uint32_t, uintptr_t
from libc.string cimport memcpy

from corrie.engine.base.bits cimport get_bit
from corrie.engine.base.gil cimport release_gil_if_long
from corrie.engine.base.memory cimport Buffer, count32, extend, push32, pointers_to
from corrie.engine.base.values cimport (
    BOOLEAN, BYTES, DOUBLE, FLOAT, INT, LONG, NULL_BITS, REFERENCE, Value, integer_bits, is_ascii,
    is_run, null_value, real_bits, text_from_utf8,
)
from corrie.engine.storage.layout cimport OBJECT
from corrie.engine.write.encoders cimport Encoder
from corrie.engine.write.input_batch cimport (
    InputBatch, add_row, add_rows, give, put_value, run_at, run_since, staged,
)
from corrie.engine.write.number_columns cimport Numbers, copy_numbers

from contextlib import suppress

from corrie.engine.base.refusal import Refused

cdef enum:
    # Of staged values. So many rows at a time stay in the processor's cache.
    TILE_BYTES = 32 << 10
    LEAST_TILE_ROWS = 16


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
    cdef bint is_recursive  # it or a column within it holds records of its own type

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
        self.pointers = pointers_to(self.children)
        self.value_count = len(array) + sum([column.value_count for column in children])
        for column in self.children:
            self.has_encoder |= (<Column?>column).has_encoder
            self.is_recursive |= (<Column>column).is_recursive
        self.is_recursive |= stages_into(self, batch)
        addresses = [0 if buffer is None else buffer.address for buffer in array.buffers()]
        addresses += [0, 0]
        if array.null_count:
            self.validity = <const uint8_t*><uintptr_t>addresses[0]
        self.ends = <const int64_t*><uintptr_t>addresses[1]
        self.values = <const uint8_t*><uintptr_t>addresses[2 if is_run(field_type) else 1]

    def give_some(self, int64_t start, size_t batch_rows):
        """Stages rows from `start` until they end or the batch is full. Returns how many."""
        cdef int64_t row = start
        cdef int64_t room = <int64_t>batch_rows - <int64_t>count32(self.batch.given)
        cdef int64_t end = min(<int64_t>len(self.array), start + room)
        cdef Value record
        if not self.is_recursive and not self.has_encoder and is_regular(self):
            with suppress(Refused):
                release_gil_if_long(8 * (end - start))
                with nogil:
                    while row < end:
                        row += give_tile(self, row, end)
        try:
            release_gil_if_long(8 * (end - row))
            with nogil:
                while row < end:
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


cdef bint is_regular(Column column) noexcept nogil:
    """Whether it has no null, and neither have a collection's members."""
    cdef int i
    if column.field_type == REFERENCE and column.batch.layout.kind != OBJECT:
        for i in range(column.child_count):
            if not is_regular(<Column>child(column, i)):
                return False
    return column.validity == NULL


cdef bint stages_into(Column column, InputBatch batch) except -1:
    cdef Column inner
    for inner in column.children or ():
        if inner.batch is batch or stages_into(inner, batch):
            return True
    return False


cdef int64_t give_tile(Column root, int64_t first, int64_t end) except -1 nogil:
    """Returns how many rows it took."""
    cdef size_t row_bytes = max(root.batch.layout.value_count, 1) * sizeof(Value)
    cdef int64_t most = max(TILE_BYTES // row_bytes, <size_t>LEAST_TILE_ROWS)
    cdef int64_t i, count = min(most, end - first)
    cdef int64_t position = stage_records(root, first, count)
    for i in range(count):
        give(root.batch, position + i, False)
    return count


cdef int64_t stage_records(Column column, int64_t first, int64_t count) except -1 nogil:
    """For a regular column of references. Returns the position of the first; the rest follow."""
    cdef int64_t position = column.batch.count
    cdef int i
    if count and column.batch.layout.kind != OBJECT:
        stage_collections(column, first, count)
    elif count:
        add_rows(column.batch, count)
        for i in range(column.child_count):
            fill_field(<Column>child(column, i), first, count, column.batch, position)
    return position


cdef int stage_collections(Column column, int64_t first, int64_t count) except -1 nogil:
    cdef const int64_t* ends = column.ends + column.offset + first
    cdef int64_t i, position, arity = column.child_count, total = ends[count] - ends[0]
    cdef size_t start = column.batch.runs.size, member_bytes = 4 * arity
    cdef uint32_t* members = <uint32_t*>extend(column.batch.runs, total * member_bytes)
    cdef int part
    for part in range(arity):
        position = stage_records(<Column>child(column, part), ends[0], total)
        for i in range(total):
            members[i * arity + part] = position + i
    cdef Value* rows = add_rows(column.batch, count)
    for i in range(count):
        rows[i] = run_at(
            start + (ends[i] - ends[0]) * member_bytes, (ends[i + 1] - ends[i]) * member_bytes
        )
    return 0


cdef int fill_field(
    Column column, int64_t first, int64_t count, InputBatch owner, int64_t owner_position
) except -1 nogil:
    """Of `count` new rows of the batch `owner`."""
    cdef size_t stride = owner.layout.value_count
    cdef Value* into = staged(owner, owner_position) + column.position
    cdef int64_t i, position
    if is_number(column):
        if copy_numbers(numbers_of(column), first, count, into, stride):
            return 0
    elif is_regular(column):
        if is_run(column.field_type):
            return copy_runs(column, first, count, owner, into)
        position = stage_records(column, first, count)
        for i in range(count):
            into[i * stride].bits = position + i
        return 0
    for i in range(count):
        into[i * stride] = null_value()
        encode(column, first + i, owner, into + i * stride)
    return 0


cdef inline Numbers numbers_of(Column column) noexcept nogil:
    return Numbers(
        column.values, column.validity, column.offset, column.field_type, column.is_narrow,
        column.refuses_null,
    )


cdef int copy_runs(
    Column column, int64_t first, int64_t count, InputBatch owner, Value* into
) except -1 nogil:
    """All the bytes at once. Text that is not ASCII is then encoded behind them."""
    cdef const int64_t* ends = column.ends + column.offset + first
    cdef size_t size, start = owner.runs.size, total = ends[count] - ends[0]
    cdef bint are_alike = column.field_type == BYTES or is_ascii(column.values + ends[0], total)
    cdef int64_t i
    if total:
        memcpy(extend(owner.runs, total), column.values + ends[0], total)
    for i in range(count):
        size = ends[i + 1] - ends[i]
        if are_alike or is_ascii(column.values + ends[i], size):
            into[0] = run_at(start + ends[i] - ends[0], size)
        else:
            encode(column, first + i, owner, into)
        into += owner.layout.value_count
    return 0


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
