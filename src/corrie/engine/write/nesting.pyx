"""Staging the values of types that contain themselves.

Such a value may be a cycle, or deep enough to overflow the stack. It may also use one part many
times, so that walking every path would take time that doubles with each level. So each part is
staged once for the outermost value that holds it.
"""

cimport cython
from libc.stdint cimport uint32_t

from corrie.engine.base.slots cimport NOTHING
from corrie.engine.views.records cimport Record
from corrie.engine.write.encoders cimport Encoder
from corrie.engine.write.input_batch cimport InputBatch

from corrie.engine.base.refusal import Refused
from corrie.schema.limits import MAX_NESTING

cdef int max_nesting = MAX_NESTING


@cython.final
cdef class Nesting:
    """The state of one walk, which all the encoders of a dataset share."""

    cdef dict parts
    cdef int depth
    cdef int deepest  # the greatest depth that was reached within the part being staged

    def __init__(self):
        self.parts = {}


@cython.final
@cython.no_gc
cdef class Part:
    """While it is being staged, it has neither a position nor a refusal."""

    cdef object value  # keeps its identity from being reused
    cdef uint32_t position
    cdef int height
    cdef object refusal


@cython.final
cdef class NestedEncoder(Encoder):
    cdef Nesting nesting
    cdef object label
    cdef Encoder inner

    def __init__(self, shape, InputBatch batch, Nesting nesting, label):
        """Encoders with one `label` stage the same row for the same value."""
        super().__init__(shape, batch)
        self.nesting, self.label = nesting, label

    def complete(self, Encoder inner not None):
        """Comes after `__init__`, since `inner` leads back to this encoder."""
        self.inner = inner

    cdef uint32_t encode(self, object given) except NOTHING:
        cdef Nesting nesting = self.nesting
        key = self.label, identity(given)
        cdef Part part = nesting.parts.get(key)
        if part is not None:
            return reuse(nesting, part)
        if nesting.depth == max_nesting:
            raise Refused.too_deep(given)
        part = nesting.parts[key] = Part.__new__(Part)
        part.value, part.position = given, NOTHING
        cdef int deepest_before = nesting.deepest
        nesting.depth += 1
        nesting.deepest = nesting.depth
        try:
            part.position = self.inner.encode(given)
        except Refused as refused:
            part.refusal = refused.copy()  # A union may try this part again, for another option.
            raise
        finally:
            nesting.depth -= 1
            part.height = nesting.deepest - nesting.depth
            nesting.deepest = max(nesting.deepest, deepest_before)
            if nesting.depth == 0:
                nesting.parts.clear()
        return part.position


cdef inline object identity(object given):
    if type(given) is int:  # The ordinal of a record that is being copied.
        return (given,)
    if isinstance(given, Record):  # Each read of a stored record makes a new view.
        return <size_t>(<Record>given).row.packed, (<Record>given).row.slot
    return <size_t><void*>given


cdef uint32_t reuse(Nesting nesting, Part part) except NOTHING:
    if part.refusal is not None:
        raise part.refusal.copy()
    if part.position == NOTHING:
        raise Refused.cycle(part.value)
    if nesting.depth + part.height > max_nesting:
        raise Refused.too_deep(part.value)
    nesting.deepest = max(nesting.deepest, nesting.depth + part.height)
    return part.position
