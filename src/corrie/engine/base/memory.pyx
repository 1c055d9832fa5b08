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

from corrie.engine.base.gil cimport release_gil_if_long

import os


cdef extern from *:
    """
    #include <sys/mman.h>
    #if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
    #error "corrie needs a little-endian processor"
    #endif
    #ifdef __linux__
    #include <fcntl.h>
    static __thread char corrie_spill_folder[4096];
    /* The space is claimed first: writing to a mapping that a full disk cannot back is fatal. */
    static void* corrie_map_spilled(size_t size) {
        void* data = MAP_FAILED;
        int file = *corrie_spill_folder
            ? open(corrie_spill_folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600) : -1;
        if (file < 0) return data;
        if (fallocate(file, 0, 0, size) == 0)
            data = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
        close(file);
        return data;
    }
    /* Hands the pages over instead of copying them. Not where they are backed by a file. */
    static int corrie_move_pages(void* from, size_t size, void* to) {
        int flags = MREMAP_MAYMOVE | MREMAP_FIXED;
        return !*corrie_spill_folder && mremap(from, size, size, flags, to) != MAP_FAILED;
    }
    #define corrie_spill_to(folder) snprintf(corrie_spill_folder, 4096, "%s", folder)
    #else
    #define corrie_map_spilled(size) MAP_FAILED
    #define corrie_move_pages(from, size, to) 0
    #define corrie_spill_to(folder)
    #endif
    #ifdef MADV_HUGEPAGE
    #define corrie_prefer_huge_pages(data, size) madvise(data, size, MADV_HUGEPAGE)
    #else
    #define corrie_prefer_huge_pages(data, size)
    #endif
    """
    void* corrie_map_spilled(size_t size) nogil
    bint corrie_move_pages(void* source, size_t size, void* target) nogil
    void corrie_spill_to(const char* folder)
    void corrie_prefer_huge_pages(void* data, size_t size) nogil


cdef enum:
    # From this size up, memory comes straight from the kernel, and goes straight back to it.
    PAGED_BYTES = 256 << 10
    LARGEST_PAGE_BYTES = 64 << 10
    HUGE_PAGE_BYTES = 2 << 20

PADDING = PADDING_BYTES


def spill_to(folder):
    """From now on, this thread's large buffers are backed by files in `folder`, or by none."""
    name = os.fsencode(folder or "")
    corrie_spill_to(name)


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
                self.release(0)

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
        buffer.release(0)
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
        buffer.release(0)
        corrie_prefer_huge_pages(data, size)
        buffer.data, buffer.size, buffer.capacity = <uint8_t*>data, size, size
        buffer.is_paged = buffer.is_read_only = True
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
        cdef bint is_paged = capacity >= PAGED_BYTES
        cdef uint8_t* data = NULL
        if not is_paged:
            data = <uint8_t*>calloc(capacity + PADDING_BYTES, 1)
        elif capacity < (<size_t>1 << 46):
            data = map_pages(mapped_size(capacity))
        if data == NULL:
            with gil:
                raise MemoryError(f"cannot allocate {capacity} bytes")
        # Only whole huge pages are worth moving.
        cdef size_t moved = self.size & ~<size_t>(HUGE_PAGE_BYTES - 1)
        if moved and not corrie_move_pages(self.data, moved, data):
            moved = 0
        if self.size:
            memcpy(data + moved, self.data + moved, self.size - moved)
        self.release(moved)
        self.data, self.capacity, self.is_paged = data, capacity, is_paged
        return 0

    cdef void release(self, size_t moved) noexcept nogil:
        if self.is_paged:
            munmap(self.data + moved, mapped_size(self.capacity) - moved)
        else:
            free(self.data)
        self.data, self.is_paged = NULL, False


cdef size_t mapped_size(size_t capacity) noexcept nogil:
    return (capacity + PADDING_BYTES + LARGEST_PAGE_BYTES - 1) & ~<size_t>(LARGEST_PAGE_BYTES - 1)


cdef uint8_t* map_pages(size_t size) noexcept nogil:
    # Huge pages need an aligned start, so map too much and give both ends back.
    cdef size_t slack = HUGE_PAGE_BYTES if size >= HUGE_PAGE_BYTES else 0
    cdef uint8_t* area = <uint8_t*>(corrie_map_spilled(size) if slack else MAP_FAILED)
    if area != MAP_FAILED:
        return area
    area = <uint8_t*>mmap(NULL, size + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0)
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
