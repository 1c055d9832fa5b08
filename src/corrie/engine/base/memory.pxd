from libc.stdint cimport uint8_t, uint32_t, uint64_t


cdef enum:
    PADDING_BYTES = 16


cdef class Buffer:
    cdef uint8_t* data
    cdef readonly size_t size
    cdef size_t capacity
    cdef int backing
    cdef int file  # open only if the backing is OPEN_FILE
    cdef bint is_scattered
    cdef bint is_read_only
    cdef Py_buffer lender
    cdef int exports

    cdef int reserve(self, size_t capacity) except -1 nogil
    cdef void release(self) noexcept nogil


cdef inline uint8_t* extend(Buffer buffer, size_t size) except NULL nogil:
    # Returns the new bytes, which are zero unless the buffer was cut back before.
    cdef size_t start = buffer.size
    if start + size > buffer.capacity:
        buffer.reserve(max(start + size, 2 * buffer.capacity))
    buffer.size = start + size
    return buffer.data + start


cdef inline int push32(Buffer buffer, uint32_t number) except -1 nogil:
    (<uint32_t*>extend(buffer, 4))[0] = number
    return 0


cdef inline int push64(Buffer buffer, uint64_t number) except -1 nogil:
    (<uint64_t*>extend(buffer, 8))[0] = number
    return 0


cdef inline uint32_t* as32(Buffer buffer) noexcept nogil:
    return <uint32_t*>buffer.data


cdef inline uint64_t* as64(Buffer buffer) noexcept nogil:
    return <uint64_t*>buffer.data


cdef inline size_t count32(Buffer buffer) noexcept nogil:
    return buffer.size // 4


cdef inline size_t count64(Buffer buffer) noexcept nogil:
    return buffer.size // 8


cdef inline Buffer pointers_to(list objects):
    # For loops without the GIL. The pointers borrow, so keep the list.
    cdef Buffer pointers = Buffer(len(objects) * sizeof(void*))
    cdef size_t i
    for i, each in enumerate(objects):
        (<void**>pointers.data)[i] = <void*>each
    return pointers
