"""`Events` is anything that a frame's inputs can be loaded from; `Rows` owns its cells."""

cimport cython

from corrie.engine.base.memory cimport Buffer, extend
from corrie.stream.core.cells cimport Cell, to_value


cdef class Events:
    cdef int load(self, size_t field, size_t start, size_t rows, Cell* into) except -1 nogil:
        return 0


@cython.final
cdef class Rows(Events):
    def __init__(self, size_t width, size_t expected=0):
        self.width, self.cells, self.texts = width, Buffer(), Buffer()
        self.cells.reserve(expected * width * sizeof(Cell))
        # What was given for an event and is none.
        self.strays = []

    @property
    def size_bytes(self):
        return self.cells.size + self.texts.size

    cdef int append(self, const Cell* row) except -1 nogil:
        cdef Cell* into = <Cell*>extend(self.cells, self.width * sizeof(Cell))
        cdef size_t i
        for i in range(self.width):
            into[i] = row[i]
            stow(into + i, self.texts)
        self.count += 1
        return 0

    cdef int load(self, size_t field, size_t start, size_t rows, Cell* into) except -1 nogil:
        cdef Cell* cells = <Cell*>self.cells.data + start * self.width + field
        cdef size_t i
        for i in range(rows):
            into[i] = unstow(cells[i * self.width], self.texts)
        return 0

    def column(self, size_t field):
        """The values of one field, and the set of their kinds."""
        cdef Cell* cells = <Cell*>self.cells.data + field
        cdef size_t i
        cdef int kinds = 0
        cdef list values = []
        for i in range(self.count):
            kinds |= 1 << cells[i * self.width].kind
            values.append(to_value(unstow(cells[i * self.width], self.texts)))
        return values, kinds

    def greatest(self, size_t field):
        """Of a field that holds only times."""
        cdef size_t i
        return max([(<Cell*>self.cells.data)[i * self.width + field].integer
                    for i in range(self.count)])

    def merge(self, Rows other):
        cdef Cell* cells = <Cell*>extend(self.cells, other.cells.size)
        cdef size_t i
        for i in range(other.count * self.width):
            cells[i] = unstow((<Cell*>other.cells.data)[i], other.texts)
            stow(cells + i, self.texts)
        self.count += other.count

    def clear(self):
        self.count = self.cells.size = self.texts.size = 0
        self.strays = []
