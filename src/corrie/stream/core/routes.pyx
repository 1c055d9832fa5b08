"""The expressions' `route`, for sources that name endpoints themselves."""

from libc.stdint cimport uint8_t

from corrie.stream.core.casts cimport to_route
from corrie.stream.core.cells cimport Cell, text_cell


def route(str path not None):
    cdef bytes text = path.encode()
    cdef bytearray room = bytearray(4 * len(text))
    cdef Cell made = to_route(text_cell(text, len(text)), <uint8_t*><char*>room)
    return (<const char*>made.text)[:made.size].decode()
