"""64-bit digests of records' content, which neither ordinals nor the order of fields affect.

They tell whether records of two states are the same, across a reload or a schema change too. A null
field counts as an absent one.
"""

cimport cython
from libc.stdint cimport uint64_t

from corrie.engine.base.gil cimport release_gil_if_long
from corrie.engine.base.memory cimport Buffer, as32, as64, count32, push32
from corrie.engine.base.sorting cimport first_not_below, sort_unique64
from corrie.engine.base.values cimport LONG, NULL_BITS, REFERENCE, Value, hash_value, hash_word
from corrie.engine.storage.block cimport Range, Row, entry_key, entry_range, entry_value, read_value
from corrie.engine.storage.dataset cimport Dataset
from corrie.engine.storage.layout cimport LIST, MAP, OBJECT
from corrie.engine.storage.stack cimport Stack, TypeStack, locate

from corrie.errors import BlobError
from corrie.schema.limits import MAX_STORED_DEPTH

cdef int max_depth = MAX_STORED_DEPTH


cdef struct Walk:
    const Stack* stacks
    const uint64_t** salts  # by type and field


@cython.final
cdef class Digests:
    cdef Buffer ordinals
    cdef Buffer digests

    def __init__(self, Dataset data, name, Buffer suspects):
        """Of the live records of a type among `suspects`, or of all if that is None."""
        self.ordinals, self.digests = Buffer(), Buffer()
        if name not in data.by_name:
            return
        cdef TypeStack stack = data.by_name[name]
        self.ordinals = stack.ordinals() if suspects is None else stack.partition(suspects)[0]
        self.digests = Buffer(8 * count32(self.ordinals))
        salts = [salts_for(type.schema) for type in data.layouts.by_name.values()]
        cdef Buffer pointers = Buffer(len(salts) * sizeof(void*))
        cdef Walk walk = Walk(data.stacks, <const uint64_t**>pointers.data)
        cdef size_t i
        for i, salt in enumerate(salts):
            walk.salts[i] = as64(salt)
        release_gil_if_long(8 * count32(self.ordinals))
        with nogil:
            for i in range(count32(self.ordinals)):
                as64(self.digests)[i] = digest(&walk, stack.type.number, as32(self.ordinals)[i], 0)

    def absent_from(self, Digests other):
        """The ordinals of the records that `other` has no equal of."""
        cdef Buffer absent = Buffer(), known = Buffer.copy_of(other.digests)
        cdef size_t i, at, count
        cdef uint64_t sought
        release_gil_if_long(count32(self.ordinals) + count32(other.ordinals))
        with nogil:
            count = sort_unique64(as64(known), count32(other.ordinals))
            for i in range(count32(self.ordinals)):
                sought = as64(self.digests)[i]
                at = first_not_below(as64(known), count, sought)
                if at == count or as64(known)[at] != sought:
                    push32(absent, as32(self.ordinals)[i])
        return absent


cdef Buffer salts_for(schema):
    fields = getattr(schema, "fields", ())
    cdef Buffer salts = Buffer(8 * len(fields))
    for i, field in enumerate(fields):
        # The same bits are another value in another type, except between int and long.
        form = field.name, max(field.type, LONG), field.target
        as64(salts)[i] = hash(form) % 2**64  # Digests never leave the process.
    return salts


cdef uint64_t digest(const Walk* walk, int type, uint64_t ordinal, int depth) except? 0 nogil:
    """The seeds 1, 2 and 3 keep a missing record, an empty one and a member apart."""
    cdef const Stack* stack = walk.stacks + type
    cdef Row row = locate(stack, ordinal)
    if row.packed == NULL:
        return hash_word(1, ordinal)
    if depth > max_depth:
        with gil:
            raise BlobError(f"records nest more than {max_depth} deep, or hold themselves")
    cdef const int* targets = stack.layout.targets
    cdef uint64_t i, member, total = 2
    cdef int field
    cdef Value value
    if row.packed.kind == OBJECT:
        for field in range(row.packed.column_count):
            value = read_value(row, field)
            if value.bits != NULL_BITS:
                if stack.layout.types[field] == REFERENCE:
                    value.bits = digest(walk, targets[field], value.bits, depth + 1)
                total += hash_value(walk.salts[type][field], value)
        return total
    cdef Range entries = entry_range(row)
    for i in range(entries.start, entries.end):
        member = entry_key(row.packed, i)
        if member != NULL_BITS:
            member = hash_word(3, digest(walk, targets[0], member, depth + 1))
            if row.packed.kind == MAP:
                member = hash_word(
                    member, digest(walk, targets[1], entry_value(row.packed, i), depth + 1)
                )
            total = hash_word(total, member) if row.packed.kind == LIST else total + member
    return total
