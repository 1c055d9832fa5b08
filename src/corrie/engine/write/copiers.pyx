"""Copiers are encoders that are given ordinals, and stage those records of another dataset.

What keeps its form is copied as it is stored. Only a value whose form changes becomes a Python
object on the way. `copying` decides which is which.
"""

cimport cython
from libc.stdint cimport uint32_t, uint64_t

from corrie.engine.base.memory cimport push32
from corrie.engine.base.slots cimport NOTHING
from corrie.engine.base.values cimport NULL_BITS, Value, from_value
from corrie.engine.storage.block cimport (
    Range, Row, entry_key, entry_range, entry_value, read_value,
)
from corrie.engine.storage.dataset cimport Dataset
from corrie.engine.storage.stack cimport TypeStack, locate
from corrie.engine.views.readers cimport Reader, read
from corrie.engine.write.encoders cimport Encoder, FieldEncoder, MembersEncoder, encode_field
from corrie.engine.write.input_batch cimport InputBatch, new_row, put_value, staged

from corrie.engine.base.refusal import Refused
from corrie.errors import BlobError


@cython.final
cdef class FieldCopier:
    cdef int position
    cdef int field_type
    cdef FieldEncoder encoder
    cdef bint is_verbatim

    def __init__(self, int position, int field_type, FieldEncoder encoder not None):
        """The position and type are the source's. With a position of -1, the default is staged."""
        self.position, self.field_type, self.encoder = position, field_type, encoder
        self.is_verbatim = encoder.target is None and field_type == encoder.field_type


@cython.final
cdef class ObjectCopier(Encoder):
    cdef TypeStack source
    cdef tuple fields

    def __init__(self, shape, InputBatch batch, TypeStack source not None, fields):
        super().__init__(shape, batch)
        self.source, self.fields = source, tuple(fields)

    cdef uint32_t encode(self, object given) except NOTHING:
        cdef Row stored = row_in(self.source, given)
        cdef uint32_t row = new_row(self.batch)
        cdef FieldCopier field = None
        try:
            for field in self.fields:
                copy_field(field, stored, self.batch, row)
        except Refused as refused:
            raise refused.inside(f".{field.encoder.name}" if field.encoder.name else "")
        return row


cdef inline int copy_field(FieldCopier field, Row stored, InputBatch batch, uint32_t row) except -1:
    if field.position < 0:
        return encode_field(field.encoder, field.encoder.member.default(), batch, row)
    cdef Value value = read_value(stored, field.position)
    if field.is_verbatim:
        return put_value(batch, staged(batch, row) + field.encoder.position, value)
    if value.bits == NULL_BITS:
        return 0
    return encode_field(field.encoder, from_value(value, field.field_type), batch, row)


@cython.final
cdef class MembersCopier(MembersEncoder):
    cdef TypeStack source
    cdef Encoder keys
    cdef Encoder values

    def __init__(self, shape, batch, TypeStack source, Encoder keys, Encoder values=None):
        """`keys` copies elements too."""
        super().__init__(shape, batch)
        self.source, self.keys, self.values = source, keys, values

    cdef uint32_t encode(self, object given) except NOTHING:
        cdef Row stored = row_in(self.source, given)
        cdef Range entries = entry_range(stored)
        cdef size_t start = self.members.size
        cdef uint64_t i
        try:
            for i in range(entries.start, entries.end):
                if entry_key(stored.packed, i) != NULL_BITS:
                    push32(self.members, self.keys.encode(entry_key(stored.packed, i)))
                    if self.values is not None:
                        push32(self.members, self.values.encode(entry_value(stored.packed, i)))
        except Refused as refused:
            raise refused.inside("[]")
        return self.finish(start)


@cython.final
cdef class ValueCopier(Encoder):
    """Reads the value of a record, and stages that in another form."""

    cdef Dataset source
    cdef Reader reader
    cdef Encoder encoder

    def __init__(self, Dataset source not None, Reader reader not None, Encoder encoder not None):
        super().__init__(encoder.shape, encoder.batch)
        self.source, self.reader, self.encoder = source, reader, encoder

    cdef uint32_t encode(self, object given) except NOTHING:
        return self.encoder.encode(read(self.reader, self.source, given))


cdef inline Row row_in(TypeStack source, uint64_t ordinal) except *:
    cdef Row row = locate(&source.stack, ordinal)
    if row.packed == NULL:
        raise BlobError(f"{source.type.schema.name} {ordinal} is referred to, but is not there")
    return row
