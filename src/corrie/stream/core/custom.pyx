"""The accumulator behind a user's own measure, whose states are Python objects.

An exception in the user's class must neither stop the stream nor pass for a result. It is reported,
and the measure is null in that row from then on.
"""

cimport cython
from libc.stdint cimport int64_t, uint8_t

from corrie.engine.base.memory cimport Buffer
from corrie.stream.core.accumulator cimport (
    Accumulator, Block, Heap, Reader, read_varint, write_bytes, write_varint,
)
from corrie.stream.core.cells cimport NONE, Cell, is_number, make, to_cell, to_value

# A state is one of these, or the object's position in the heap plus one.
cdef enum:
    BROKEN = -1
    EMPTY = 0


@cython.final
cdef class Custom(Accumulator):
    cdef object kind
    cdef object on_error

    def __init__(self, kind, on_error):
        self.size, self.kind, self.on_error = 8, kind, on_error

    cdef object held(self, int64_t* state, Heap heap):
        if state[0] == EMPTY:
            heap.objects.append(self.kind())
            state[0] = len(heap.objects)
        return heap.objects[state[0] - 1]

    cdef int broke(self, void* state, error) except -1:
        (<int64_t*>state)[0] = BROKEN
        self.on_error(error)
        return 0

    cdef int fold(self, const Block* block, Heap heap) except -1 nogil:
        cdef int64_t* state
        cdef size_t i
        with gil:
            for i in range(block.count):
                state = <int64_t*>(block.rows[i] + self.offset)
                if state[0] != BROKEN and block.values[block.positions[i]].kind != NONE:
                    try:
                        self.held(state, heap).add(to_value(block.values[block.positions[i]]))
                    except Exception as error:
                        self.broke(state, error)
        return 0

    cdef int merge(self, void* state, Heap heap, void* other, Heap other_heap) except -1 nogil:
        if (<int64_t*>other)[0] == BROKEN or (<int64_t*>state)[0] == BROKEN:
            (<int64_t*>state)[0] = BROKEN
        elif (<int64_t*>other)[0] != EMPTY:
            with gil:
                try:
                    self.held(<int64_t*>state, heap).merge(self.held(<int64_t*>other, other_heap))
                except Exception as error:
                    self.broke(state, error)
        return 0

    cdef int write(self, void* state, Heap heap, Buffer out) except -1 nogil:
        if (<int64_t*>state)[0] > 0:
            with gil:
                try:
                    data = bytes(memoryview(self.held(<int64_t*>state, heap).to_bytes()))
                except Exception as error:
                    self.broke(state, error)
                else:
                    write_varint(out, 1)
                    return write_bytes(out, <const char*>data, len(data))
        return write_varint(out, 0) if (<int64_t*>state)[0] == BROKEN else 0

    cdef int read(self, void* state, Heap heap, Reader* reader) except -1 nogil:
        cdef const uint8_t* start
        if reader.at == reader.end:
            return 0
        if read_varint(reader) == 0:
            (<int64_t*>state)[0] = BROKEN
            return 0
        start, reader.at = reader.at, reader.end
        with gil:
            # An exception here stops the save, as going on would write over a sound state.
            heap.objects.append(self.kind.from_bytes(start[:reader.end - start]))
            (<int64_t*>state)[0] = len(heap.objects)
        return 0

    cdef int finish(self, void* state, Heap heap, int64_t argument, Cell* out) except -1 nogil:
        out[0] = make(NONE, 0)
        if (<int64_t*>state)[0] > 0:
            with gil:
                try:
                    result = to_cell(self.held(<int64_t*>state, heap).result(), out)
                    if out.kind != NONE and not is_number(out[0]):
                        raise TypeError(f"result() gave {result!r}, which is no finite number")
                except Exception as error:
                    out[0] = make(NONE, 0)
                    self.on_error(error)
        return 0
