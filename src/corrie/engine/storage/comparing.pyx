"""The integrity check's comparison: do two stacks hold the same records under the same ordinals?"""

from libc.stdint cimport uint32_t

from corrie.engine.base.gil cimport will_loop
from corrie.engine.base.memory cimport Buffer, as32, count32
from corrie.engine.base.values cimport Value, same_values
from corrie.engine.storage.block cimport Row, unpack
from corrie.engine.storage.stack cimport TypeStack, locate

from corrie.errors import BlobError


def check_same(TypeStack found, TypeStack meant, Buffer ordinals, size_t count):
    """Raises unless `found` has `count` records, and those at `ordinals` are the ones meant."""
    name = meant.type.schema.name
    if found.count != count:
        raise BlobError(f"it gives {found.count} records of {name}, where {count} were written")
    cdef int width = meant.type.layout.value_count
    cdef Buffer values = Buffer(2 * width * sizeof(Value)), scratch = Buffer(), other = Buffer()
    cdef Value* these = <Value*>values.data
    cdef uint32_t ordinal = 0
    cdef bint is_same = True
    cdef Row this, that
    cdef size_t i
    will_loop(count32(ordinals))
    with nogil:
        for i in range(count32(ordinals)):
            ordinal = as32(ordinals)[i]
            this, that = locate(&found.stack, ordinal), locate(&meant.stack, ordinal)
            is_same = this.packed != NULL and that.packed != NULL
            if is_same:
                unpack(this, these, scratch)
                unpack(that, these + width, other)
                is_same = same_values(these, these + width, width)
            if not is_same:
                break
    if not is_same:
        raise BlobError(f"it gives {name} {ordinal} other values than were written")
