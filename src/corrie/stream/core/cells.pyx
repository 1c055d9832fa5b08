"""A cell is one value of any kind, in 16 bytes. Arrow, dicts and objects all become cells.

NaN becomes null and -0.0 zero on the way in. A value that cannot be used becomes a `BAD` cell that
holds its flaw, and rejects its event only if it reaches a key, a filter or a measure. A text cell
borrows its bytes, which are UTF-8 without NUL. A time is microseconds from the epoch.
"""

from cpython.datetime cimport (
    datetime_day, datetime_hour, datetime_microsecond, datetime_minute, datetime_month,
    datetime_second, datetime_year, import_datetime,
)
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.unicode cimport PyUnicode_AsUTF8AndSize, PyUnicode_DecodeUTF8
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memchr

from corrie.stream.core.spelling cimport (
    FIRST_MICROS, LAST_MICROS, TIME_CHARS, days_from_civil, write_time,
)

from datetime import UTC, datetime

from corrie.stream.core.kinds import plain_value

import_datetime()

cdef object DATETIME = datetime
cdef object UTC_ZONE = UTC


cdef object to_cell(object value, Cell* cell):
    """Returns the object that a text cell borrows from."""
    if not convert(value, cell):
        value = plain_value(value)
        if not convert(value, cell):
            cell[0] = make(OTHER, 0)
    return value


cdef inline bint convert(object value, Cell* cell) except -1:
    cdef Py_ssize_t size = 0
    cdef const char* text
    cdef int overflow = 0
    if type(value) is str:
        try:
            text = PyUnicode_AsUTF8AndSize(value, &size)
        except UnicodeError:
            text = NULL
        if text == NULL or size >> 30 or memchr(text, 0, size):
            cell[0] = bad(NOT_TEXT)
        else:
            cell[0] = text_cell(<const uint8_t*>text, size)
    elif type(value) is int:
        cell[0] = make(INT, PyLong_AsLongLongAndOverflow(value, &overflow))
        if overflow:
            cell[0] = bad(TOO_LARGE)
    elif value is True or value is False:
        cell[0] = make(BOOL, value is True)
    elif type(value) is float:
        cell[0] = real_cell(value)
    elif value is None:
        cell[0] = make(NONE, 0)
    elif type(value) is DATETIME:
        cell[0] = make(TIME, micros_of(value))
        if not FIRST_MICROS <= cell.integer <= LAST_MICROS:
            cell[0] = bad(NOT_A_TIME)
    else:
        return False
    return True


cdef int64_t micros_of(object time) except? -1:
    cdef int64_t days = days_from_civil(
        datetime_year(time), datetime_month(time), datetime_day(time)
    )
    cdef int64_t minutes = (days * 24 + datetime_hour(time)) * 60 + datetime_minute(time)
    cdef int64_t seconds = minutes * 60 + datetime_second(time)
    if time.tzinfo is not UTC_ZONE:
        offset = time.utcoffset()
        if offset is not None:
            seconds -= <int64_t>offset.total_seconds()
    return seconds * 1_000_000 + datetime_microsecond(time)


cdef object to_value(Cell cell):
    """The value as a database holds it, a time being ISO 8601 text."""
    cdef uint8_t[TIME_CHARS] text
    if cell.kind == INT:
        return cell.integer
    if cell.kind == TEXT:
        return PyUnicode_DecodeUTF8(<const char*>cell.text, cell.size, NULL)
    if cell.kind == REAL:
        return cell.real
    if cell.kind == BOOL:
        return cell.integer != 0
    if cell.kind == TIME:
        return PyUnicode_DecodeUTF8(<char*>&text[0], write_time(cell.integer, &text[0], True), NULL)
    return None
