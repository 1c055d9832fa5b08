"""MySQL's packets, and the rows of a query's result in them."""

from cpython.ref cimport Py_INCREF
from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM
from libc.stdint cimport uint8_t

from corrie.replication.mysql.cursor cimport Cursor, cursor_over, packed, take, take_bytes

cdef enum:
    HEADER_BYTES = 4
    LONGEST_PART_BYTES = 0xFFFFFF
    NULL_VALUE = 251


def take_packets(bytearray received not None):
    """Removes those that have arrived whole. A long one comes in parts, and is joined."""
    cdef const uint8_t* start = received
    cdef Py_ssize_t size_bytes, at = 0, taken = 0, end = len(received)
    cdef list packets = [], parts = []
    while at + HEADER_BYTES <= end:
        size_bytes = start[at] | start[at + 1] << 8 | start[at + 2] << 16
        at += HEADER_BYTES + size_bytes
        if at > end:
            break
        if size_bytes == LONGEST_PART_BYTES:
            parts.append(at - size_bytes)
            continue
        packet = start[at - size_bytes:at]
        if parts:
            packet = b"".join([received[it:it + LONGEST_PART_BYTES] for it in parts] + [packet])
            parts = []
        packets.append(packet)
        taken = at
    del received[:taken]
    return packets


def text_rows(list packets not None, Py_ssize_t width):
    """A value is the bytes of its text, or None."""
    cdef Cursor cursor
    cdef Py_ssize_t place
    cdef tuple row
    cdef list rows = []
    for packet in packets:
        cursor, row = cursor_over(packet), PyTuple_New(width)
        for place in range(width):
            if cursor.left_bytes and cursor.at[0] == NULL_VALUE:
                take(&cursor, 1)
                value = None
            else:
                value = take_bytes(&cursor, packed(&cursor))
            Py_INCREF(value)
            PyTuple_SET_ITEM(row, place, value)
        rows.append(row)
    return rows
