"""Spilling: a large buffer is the mapping of a file without a name, which the kernel can page out.

Each thread has its own policy, but the buffers of all threads count towards its allowance. Only
Linux spills. Whenever no file can be had, the buffer is private memory after all.
"""

from libc.stdint cimport uint8_t
from libc.stdio cimport snprintf
from posix.mman cimport MAP_FAILED, MAP_SHARED, PROT_READ, PROT_WRITE, mmap, munmap
from posix.unistd cimport close

import os


cdef extern from * nogil:
    """
    static __thread char corrie_folder[4096];
    static __thread size_t corrie_allowance, corrie_scattered_allowance;
    #ifdef __linux__
    #include <fcntl.h>
    #include <sys/mman.h>
    #include <sys/vfs.h>
    #define corrie_open_nameless(folder) open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600)
    #define corrie_claim(file, size) (fallocate(file, 0, 0, size) == 0)
    #define corrie_extend_mapping(data, size, new_size) mremap(data, size, new_size, MREMAP_MAYMOVE)
    static size_t corrie_free_disk_bytes(int file) {
        struct statfs disk;
        const long tmpfs = 0x01021994;
        return fstatfs(file, &disk) || disk.f_type == tmpfs ? 0 : disk.f_bavail * disk.f_bsize;
    }
    #else
    #define corrie_open_nameless(folder) -1
    #define corrie_claim(file, size) 0
    #define corrie_extend_mapping(data, size, new_size) MAP_FAILED
    #define corrie_free_disk_bytes(file) 0
    #endif
    """
    char* folder "corrie_folder"
    size_t allowance "corrie_allowance"
    size_t scattered_allowance "corrie_scattered_allowance"
    int open_nameless "corrie_open_nameless"(const char* folder)
    bint claim "corrie_claim"(int file, size_t size)
    void* extend_mapping "corrie_extend_mapping"(void* data, size_t size, size_t new_size)
    size_t free_disk_bytes "corrie_free_disk_bytes"(int file)
    size_t atomic_add "__sync_add_and_fetch"(size_t* total, size_t change)


cdef enum:
    LEAST_BYTES = 1 << 20

cdef size_t private_bytes = 0, spilled_bytes = 0


def spill_to(path, size_t allowance_bytes, size_t scattered_allowance_bytes):
    """From now on, this thread's large buffers spill to the folder at `path`, or not at all.

    A buffer stays private if all of the process's private buffers then fit within its allowance.
    """
    global allowance, scattered_allowance
    name = os.fsencode(path or "")
    snprintf(folder, 4096, "%s", <const char*>name)
    allowance, scattered_allowance = allowance_bytes, scattered_allowance_bytes


cdef void count_private(Py_ssize_t change_bytes) noexcept nogil:
    atomic_add(&private_bytes, change_bytes)


cdef SpillFile spill_if_due(size_t size, bint is_scattered) noexcept nogil:
    """The caller closes the descriptor, which the mapping outlives."""
    cdef size_t allowed = scattered_allowance if is_scattered else allowance
    if not folder[0] or size < LEAST_BYTES or atomic_add(&private_bytes, 0) + size <= allowed:
        return SpillFile(NULL, -1)
    cdef int descriptor = open_nameless(folder)
    if descriptor < 0:
        return SpillFile(NULL, -1)
    cdef void* data = MAP_FAILED
    if make_room(descriptor, 0, size):
        data = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0)
    if data == MAP_FAILED:
        close(descriptor)
        return SpillFile(NULL, -1)
    atomic_add(&spilled_bytes, size)
    return SpillFile(<uint8_t*>data, descriptor)


cdef uint8_t* extend_spilled(SpillFile file, size_t size, size_t new_size) noexcept nogil:
    """Where the longer mapping is, or NULL if the file is left as it was."""
    if not make_room(file.descriptor, size, new_size):
        return NULL
    cdef void* data = extend_mapping(file.data, size, new_size)
    if data == MAP_FAILED:
        return NULL
    atomic_add(&spilled_bytes, new_size - size)
    return <uint8_t*>data


cdef void unmap_spilled(uint8_t* data, size_t size) noexcept nogil:
    munmap(data, size)
    atomic_add(&spilled_bytes, -size)


cdef bint make_room(int descriptor, size_t size, size_t new_size) noexcept nogil:
    """Writing to a mapping that a full disk cannot back is fatal, so the space is claimed first.

    A thread with an allowance spills only to save memory. So it does not spill to a tmpfs, and it
    leaves as much of the disk free as is spilled, which its blobs will need.
    """
    cdef size_t needed = atomic_add(&spilled_bytes, 0) + 2 * (new_size - size)
    return (not allowance or free_disk_bytes(descriptor) >= needed) and claim(descriptor, new_size)
