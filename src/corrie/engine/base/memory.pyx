"""`Buffer`, the one class that owns memory.

Structs and pointers borrow from a buffer, and whoever stores one also holds the buffer. At least
`PADDING_BYTES` can be read past the end, so that a bit read may always load whole words.
"""

cimport cython
from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_FillInfo, PyBuffer_Release, PyObject_GetBuffer
from libc.errno cimport errno
from libc.stdint cimport uint8_t, uintptr_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy
from posix.mman cimport (
    MAP_ANON, MAP_FAILED, MAP_PRIVATE, MAP_SHARED, PROT_READ, PROT_WRITE, mmap, munmap,
)
from posix.unistd cimport close

from corrie.engine.base.gil cimport release_gil_if_long
from corrie.engine.base.spill cimport (
    SpillFile, count_private, extend_spilled, spill_if_due, unmap_spilled,
)

import os


cdef extern from *:
    """
    #include <sys/mman.h>
    #if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
    #error "corrie needs a little-endian processor"
    #endif
    #ifdef __linux__
    #define CORRIE_CAN_REMAP 1
    #define corrie_remap(from, size, to, new_size) \\
        (mremap(from, size, new_size, MREMAP_MAYMOVE | MREMAP_FIXED, to) != MAP_FAILED)
    #else
    #define CORRIE_CAN_REMAP 0
    #define corrie_remap(from, size, to, new_size) 0
    #endif
    #ifdef MADV_HUGEPAGE
    #define corrie_prefer_huge_pages(data, size) madvise(data, size, MADV_HUGEPAGE)
    #else
    #define corrie_prefer_huge_pages(data, size)
    #endif
    """
    const bint CORRIE_CAN_REMAP
    bint corrie_remap(void* source, size_t size, void* target, size_t new_size) nogil
    void corrie_prefer_huge_pages(void* data, size_t size) nogil


cdef enum:
    # From this size up, memory comes straight from the kernel, and goes straight back to it.
    PAGED_BYTES = 256 << 10
    LARGEST_PAGE_BYTES = 64 << 10
    HUGE_PAGE_BYTES = 2 << 20
    # A spilled buffer that grows to this size keeps its file open, to grow on without a copy.
    OPEN_FILE_BYTES = 64 << 20

cdef enum:
    HEAP
    PRIVATE_PAGES
    CLOSED_FILE
    OPEN_FILE
    READ_ONLY_FILE

cdef size_t LARGEST_BYTES = <size_t>1 << 46

PADDING = PADDING_BYTES


@cython.final
@cython.no_gc
cdef class Buffer:
    """Zeroed bytes that can grow. Growing moves them."""

    def __cinit__(self, size_t size=0):
        self.reserve(size)
        self.size = size

    def __dealloc__(self):
        if self.lender.buf != NULL:
            PyBuffer_Release(&self.lender)
        else:
            release_gil_if_long(self.capacity // 512)
            with nogil:
                self.release()

    @staticmethod
    def scattered(size_t size):
        """For a hash table. Writes at random are slow in a file, so it is the last to spill."""
        cdef Buffer buffer = Buffer()
        buffer.is_scattered = True
        buffer.reserve(size)
        buffer.size = size
        return buffer

    @staticmethod
    def copy_of(content):
        cdef Py_buffer view
        cdef Buffer buffer
        PyObject_GetBuffer(content, &view, PyBUF_SIMPLE)
        try:
            buffer = Buffer(view.len)
            memcpy(buffer.data, view.buf, view.len)
        finally:
            PyBuffer_Release(&view)
        return buffer

    @staticmethod
    def borrow(lender, size_t offset, size_t size):
        """Part of another object's memory, such as a mapped file. It must never be written."""
        cdef Buffer buffer = Buffer()
        buffer.release()
        PyObject_GetBuffer(lender, &buffer.lender, PyBUF_SIMPLE)
        cdef size_t length = buffer.lender.len
        if offset > length or size > length or offset + size + PADDING_BYTES > length:
            raise ValueError("the part and its padding lie outside the lender")
        buffer.data = <uint8_t*>buffer.lender.buf + offset
        buffer.size = buffer.capacity = size
        buffer.is_read_only = True
        return buffer

    @staticmethod
    def map_file(int descriptor, size_t size):
        """A read-only mapping, which outlives the descriptor. It has no padding; borrow from it."""
        cdef Buffer buffer = Buffer()
        cdef void* data = mmap(NULL, mapped_size(size), PROT_READ, MAP_SHARED, descriptor, 0)
        if data == MAP_FAILED:
            raise OSError(errno, os.strerror(errno))
        buffer.release()
        corrie_prefer_huge_pages(data, size)
        buffer.data, buffer.size, buffer.capacity = <uint8_t*>data, size, size
        buffer.backing, buffer.is_read_only = READ_ONLY_FILE, True
        return buffer

    def grow(self, size_t size):
        assert self.exports == 0 and not self.is_read_only and size >= self.size
        release_gil_if_long(self.size // 256)
        with nogil:
            self.reserve(size)
        self.size = size

    def __getbuffer__(self, Py_buffer* view, int flags):
        PyBuffer_FillInfo(view, self, self.data, self.size, self.is_read_only, flags)
        self.exports += 1

    def __releasebuffer__(self, Py_buffer* view):
        self.exports -= 1

    cdef int reserve(self, size_t capacity) except -1 nogil:
        if capacity <= self.capacity and self.data != NULL:
            return 0
        if capacity >= LARGEST_BYTES:
            refuse(capacity)
        if self.backing == OPEN_FILE and extend_file(self, capacity):
            return 0
        cdef Area area = allocate(capacity, self.is_scattered)
        if area.data == NULL:
            refuse(capacity)
        if area.backing == OPEN_FILE and not (self.size and capacity >= OPEN_FILE_BYTES):
            close(area.file)
            area.backing = CLOSED_FILE
        cdef bint are_private = self.backing == area.backing == PRIVATE_PAGES
        if CORRIE_CAN_REMAP and are_private and self.size >= HUGE_PAGE_BYTES:
            move_pages(self, area.data, capacity)
        else:
            if self.size:
                memcpy(area.data, self.data, self.size)
            self.release()
        self.data, self.backing, self.file = area.data, area.backing, area.file
        self.capacity = capacity
        return 0

    cdef void release(self) noexcept nogil:
        cdef size_t size = mapped_size(self.capacity)
        if self.backing == HEAP:
            free(self.data)
        elif self.backing in (CLOSED_FILE, OPEN_FILE):
            unmap_spilled(self.data, size)
        else:
            munmap(self.data, size)
        if self.backing == PRIVATE_PAGES:
            count_private(-size)
        if self.backing == OPEN_FILE:
            close(self.file)
        self.data, self.backing = NULL, HEAP


cdef struct Area:
    uint8_t* data  # NULL if there is no memory
    int backing
    int file


cdef Area allocate(size_t capacity, bint is_scattered) noexcept nogil:
    if capacity < PAGED_BYTES:
        return Area(<uint8_t*>calloc(capacity + PADDING_BYTES, 1), HEAP, -1)
    cdef size_t size = mapped_size(capacity)
    cdef SpillFile file = spill_if_due(size, is_scattered)
    if file.data != NULL:
        corrie_prefer_huge_pages(file.data, size)
        return Area(file.data, OPEN_FILE, file.descriptor)
    cdef uint8_t* data = map_pages(size)
    if data != NULL:
        count_private(size)
    return Area(data, PRIVATE_PAGES, -1)


cdef int move_pages(Buffer buffer, uint8_t* target, size_t capacity) except -1 nogil:
    """Hands them over instead of copying them.

    The mapping grows as it moves, and so stays in one piece: older kernels cannot move several.
    """
    cdef size_t size = mapped_size(buffer.capacity), new_size = mapped_size(capacity)
    if not corrie_remap(buffer.data, size, target, new_size):
        # The kernel may have unmapped the target already, so it is not ours to use or to free.
        count_private(-new_size)
        refuse(capacity)
    count_private(-size)
    return 0


cdef bint extend_file(Buffer buffer, size_t capacity) noexcept nogil:
    cdef uint8_t* data = extend_spilled(
        SpillFile(buffer.data, buffer.file), mapped_size(buffer.capacity), mapped_size(capacity)
    )
    if data != NULL:
        buffer.data, buffer.capacity = data, capacity
    return data != NULL


cdef int refuse(size_t capacity) except -1 with gil:
    raise MemoryError(f"cannot allocate {capacity} bytes")


cdef size_t mapped_size(size_t capacity) noexcept nogil:
    return (capacity + PADDING_BYTES + LARGEST_PAGE_BYTES - 1) & ~<size_t>(LARGEST_PAGE_BYTES - 1)


cdef uint8_t* map_pages(size_t size) noexcept nogil:
    # Huge pages need an aligned start, so map too much and give both ends back.
    cdef size_t slack = HUGE_PAGE_BYTES if size >= HUGE_PAGE_BYTES else 0
    cdef uint8_t* area = <uint8_t*>mmap(
        NULL, size + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0
    )
    if area == MAP_FAILED:
        return NULL
    if not slack:
        return area
    cdef size_t before = -<uintptr_t>area & (HUGE_PAGE_BYTES - 1)
    if before:
        munmap(area, before)
    munmap(area + before + size, slack - before)
    corrie_prefer_huge_pages(area + before, size)
    return area + before
