"""The messages of a replication stream, in version 1 of pgoutput's protocol with values as text.

Each becomes a tuple that starts with the letter which PostgreSQL's manual has for it:

| letter | then                                                                |
|--------|---------------------------------------------------------------------|
| k      | the LSN up to which everything has been sent                        |
| B      | the LSN and the time of the commit record, and the transaction's id |
| C      | the LSN after the commit record                                     |
| R      | a relation's id, and each column's name, type and type modifier     |
| U      | a relation's id, and a list of its changes                          |
| T      | the ids of the truncated relations                                  |
| M      | the prefix of a logical message                                     |

One U stands for a run of inserts, updates and deletes. A change is the old row or its key, and the
new row, and either may be None.

In a row, a value is text, None for NULL, or `UNCHANGED` for a TOASTed value that was not sent.
"""

from cpython.ref cimport Py_INCREF
from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM
from libc.stdint cimport int32_t, uint64_t
from libc.string cimport strlen

from corrie.errors import SourceError

UNCHANGED = ...

cdef enum:
    DATA_HEADER_BYTES = 24


cdef struct Cursor:
    const char* at
    Py_ssize_t left_bytes


def decode(list messages not None):
    cdef list decoded = []
    cdef tuple last = ("",)
    for message in messages:
        found = decode_one(message)
        if found[0] == last[0] == "U" and found[1] == last[1]:
            last[2].extend(found[2])
        else:
            decoded.append(last := found)
    return decoded


cdef tuple decode_one(bytes message):
    cdef Cursor cursor = Cursor(message, len(message))
    if number(&cursor, 1) == c"k":
        return "k", number(&cursor, 8)
    take(&cursor, DATA_HEADER_BYTES)
    cdef uint64_t letter = number(&cursor, 1)
    if letter in (c"I", c"U", c"D"):
        return "U", number(&cursor, 4), [change(&cursor)]
    if letter == c"B":
        return "B", number(&cursor, 8), number(&cursor, 8), number(&cursor, 4)
    if letter == c"C":
        take(&cursor, 9)  # Flags, and the LSN that B gave.
        return "C", number(&cursor, 8)
    if letter == c"R":
        return relation(&cursor)
    if letter == c"T":
        count = number(&cursor, 4)
        take(&cursor, 1)  # CASCADE and RESTART IDENTITY.
        return "T", [number(&cursor, 4) for _ in range(count)]
    if letter == c"M":
        take(&cursor, 9)  # Flags, and the message's LSN.
        return "M", string(&cursor)
    return (chr(letter),)


cdef tuple change(Cursor* cursor):
    old = new = None
    while cursor.left_bytes:
        if number(cursor, 1) == c"N":
            new = row(cursor)
        else:
            old = row(cursor)
    return old, new


cdef tuple row(Cursor* cursor):
    cdef Py_ssize_t index, size_bytes, count = number(cursor, 2)
    cdef uint64_t form
    cdef tuple values = PyTuple_New(count)
    for index in range(count):
        form = number(cursor, 1)
        if form == c"t":
            size_bytes = number(cursor, 4)
            value = <object>take(cursor, size_bytes)[:size_bytes].decode("utf-8")
        else:
            value = None if form == c"n" else UNCHANGED
        Py_INCREF(value)
        PyTuple_SET_ITEM(values, index, value)
    return values


cdef tuple relation(Cursor* cursor):
    relation_id = number(cursor, 4)
    string(cursor)  # Its schema.
    string(cursor)  # Its name.
    take(cursor, 1)  # Its replica identity.
    columns = []
    for _ in range(number(cursor, 2)):
        take(cursor, 1)  # Whether it is in the key.
        columns.append((string(cursor), number(cursor, 4), <int32_t>number(cursor, 4)))
    return "R", relation_id, columns


cdef str string(Cursor* cursor):
    cdef Py_ssize_t size_bytes = strlen(cursor.at)  # A bytes object has a zero after its end.
    return take(cursor, size_bytes + 1)[:size_bytes].decode("utf-8", "replace")


cdef inline uint64_t number(Cursor* cursor, int size_bytes) except? 0xFFFFFFFFFFFFFFFF:
    cdef const unsigned char* digits = <const unsigned char*>take(cursor, size_bytes)
    cdef uint64_t value = 0
    for index in range(size_bytes):
        value = value << 8 | digits[index]
    return value


cdef inline const char* take(Cursor* cursor, Py_ssize_t size_bytes) except NULL:
    if size_bytes > cursor.left_bytes:
        raise SourceError("a message of the replication stream is cut short")
    cursor.at += size_bytes
    cursor.left_bytes -= size_bytes
    return cursor.at - size_bytes
