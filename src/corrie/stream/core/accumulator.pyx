"""An accumulator is the mergeable state behind one or more measures.

The object holds only settings, so all threads share it. Its state is `size` bytes at `offset` in
each group's row, all zero when empty, and what does not fit there is in the groups' heap.

- `fold` takes a block of events, whose values have passed the checks or are null.
- `merge` adds another state, and leaves that one as it was.
- `write` appends the stored form, and `read` puts that into an empty state, or marks the reader
  as failed. Stored forms never change; docs/rollup-database.md spells them out.
- `finish` gives a measure's value, and `listing` one that is a list.
"""

cimport cython
from libc.stdint cimport int64_t

from corrie.engine.base.memory cimport Buffer
from corrie.stream.core.cells cimport Cell


@cython.final
cdef class Heap:
    """Only grows, until its groups are cleared or copied."""

    def __init__(self):
        self.bytes, self.scratch, self.objects = Buffer(), Buffer(), []


cdef class Accumulator:
    cdef int fold(self, const Block* block, Heap heap) except -1 nogil:
        return 0

    cdef int merge(self, void* state, Heap heap, void* other, Heap other_heap) except -1 nogil:
        return 0

    cdef int write(self, void* state, Heap heap, Buffer out) except -1 nogil:
        return 0

    cdef int read(self, void* state, Heap heap, Reader* reader) except -1 nogil:
        return 0

    cdef int finish(self, void* state, Heap heap, int64_t argument, Cell* out) except -1 nogil:
        return 0

    cdef object listing(self, void* state, Heap heap):
        raise NotImplementedError
