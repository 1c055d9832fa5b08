from corrie.engine.storage.layout cimport Layout
from corrie.engine.storage.segment cimport Span
from corrie.engine.storage.stack cimport Stack


cdef bint is_clear(const Stack* stacks, const Layout* layout, const Span* span) noexcept
