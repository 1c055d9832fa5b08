from libc.stdint cimport uint8_t, uint32_t, uint64_t

from corrie.engine.base.bits cimport atomic_or, get_bit
from corrie.engine.base.memory cimport Buffer
from corrie.engine.storage.block cimport Row
from corrie.engine.storage.layout cimport Layout, TypeLayout
from corrie.engine.storage.segment cimport Span, ordinal_at, row_at


cdef struct Stack:
    Span base
    int depth
    uint8_t* touched       # by ordinal of the base: some layer of some state names it
    const Span** layers    # oldest first
    const Layout* layout


cdef class TypeStack:
    cdef Stack stack
    cdef readonly TypeLayout type
    cdef readonly tuple segments
    cdef readonly size_t count
    cdef Buffer touched
    cdef Buffer layers


cdef Row locate_in_layers(const Stack* stack, uint64_t ordinal) noexcept nogil


cdef inline Row locate_in_base(const Stack* stack, uint64_t ordinal) noexcept nogil:
    if stack.base.populated == NULL or get_bit(stack.base.populated, ordinal):
        return row_at(&stack.base, ordinal)
    return Row(NULL, 0)


cdef inline Row locate(const Stack* stack, uint64_t ordinal) noexcept nogil:
    # Any number is safe to ask for.
    if ordinal < stack.base.row_count and not (stack.depth and get_bit(stack.touched, ordinal)):
        return locate_in_base(stack, ordinal)
    return locate_in_layers(stack, ordinal)


cdef inline const Span* span_at(const Stack* stack, int level) noexcept nogil:
    # Level 0 is the base.
    return stack.layers[level - 1] if level else &stack.base


cdef inline bint is_current(const Stack* stack, const Span* span, uint32_t row) noexcept nogil:
    # Ask this before following a row's references: a dead row's may have been reused.
    cdef Row found = locate(stack, ordinal_at(span, row))
    cdef Row asked = row_at(span, row)
    return found.packed == asked.packed and found.slot == asked.slot


cdef inline void touch(const Stack* stack, uint32_t ordinal) noexcept nogil:
    # Atomic, since two threads may each be deriving a state from this base.
    if ordinal < stack.base.row_count:
        atomic_or(stack.touched + (ordinal >> 3), 1 << (ordinal & 7))
