from libc.string cimport memcpy

from corrie.engine.base.memory cimport Buffer, extend
from corrie.stream.kernels.cells cimport TEXT, Cell


cdef class Events:
    cdef readonly size_t count

    cdef int load(self, size_t field, size_t start, size_t rows, Cell* into) except -1 nogil


cdef class Rows(Events):
    cdef size_t width
    cdef Buffer cells
    cdef Buffer texts
    cdef readonly list non_events

    cdef int append(self, const Cell* row) except -1 nogil


cdef inline int store_text(Cell* cell, Buffer texts) except -1 nogil:
    # Copies the cell's text into `texts`, and replaces its pointer with the offset.
    cdef size_t start = texts.size
    if cell.kind == TEXT:
        memcpy(extend(texts, cell.size), cell.text, cell.size)
        cell.integer = start
    return 0


cdef inline Cell restore_text(Cell cell, Buffer texts) noexcept nogil:
    if cell.kind == TEXT:
        cell.text = texts.data + cell.integer
    return cell
