"""A cell is one value of any kind, in 16 bytes. This file defines how each kind is represented.

NaN becomes null, and -0.0 becomes zero. A value that cannot be used becomes a `BAD` cell that holds
its flaw, and matters only if it reaches a key, a filter or a measure. A text cell borrows its
bytes, which are UTF-8 without NUL. A time is microseconds from the epoch, and is read and written
as ISO 8601 text. A decimal is a 96-bit count of billionths, whose high bits are in `size`.
"""

from cpython.datetime cimport (
    datetime_day, datetime_hour, datetime_microsecond, datetime_minute, datetime_month,
    datetime_second, datetime_year, import_datetime,
)
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.unicode cimport PyUnicode_AsUTF8AndSize, PyUnicode_DecodeUTF8
from libc.stdint cimport int64_t, uint32_t, uint64_t, uint8_t
from libc.stdio cimport snprintf
from libc.string cimport memchr, memcpy

from corrie.engine.base.bits cimport load_word

from datetime import UTC, datetime

from corrie.stream.kernels.kinds import plain_value

import_datetime()

cdef object DATETIME = datetime
cdef object UTC_ZONE = UTC


cdef object to_cell(object value, Cell* cell):
    """Fills the cell, and returns the object that must stay alive while a text cell is used."""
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
    """The value as a database holds it, a time or a decimal being text."""
    cdef uint8_t[DECIMAL_CHARS] text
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
    if cell.kind == DECIMAL:
        return PyUnicode_DecodeUTF8(<char*>&text[0], write_decimal(cell, &text[0]), NULL)
    return None


cdef int64_t days_from_civil(int64_t year, int64_t month, int64_t day) noexcept nogil:
    # With years that start in March, the leap day comes last.
    if month <= 2:
        year, month = year - 1, month + 12
    return (
        365 * year + year // 4 - year // 100 + year // 400
        + (153 * (month - 3) + 2) // 5 + day - 719469
    )


cdef struct Scanner:
    const uint8_t* at
    const uint8_t* end
    bint failed


cdef inline bint skip(Scanner* text, char mark) noexcept nogil:
    if text.at == text.end or text.at[0] != mark:
        return False
    text.at += 1
    return True


cdef inline bint at_digit(Scanner* text) noexcept nogil:
    return text.at < text.end and c"0" <= text.at[0] <= c"9"


cdef inline int64_t digits(Scanner* text, int count, int64_t most) noexcept nogil:
    cdef int64_t number = 0
    for _ in range(count):
        if not at_digit(text):
            text.failed = True
            return 0
        number = 10 * number + text.at[0] - c"0"
        text.at += 1
    text.failed |= number > most
    return number


cdef bint read_time(const uint8_t* data, size_t size, int64_t* micros) noexcept nogil:
    cdef Scanner text = Scanner(data, data + size, False)
    cdef int64_t year = digits(&text, 4, 9999)
    cdef bint has_dashes = skip(&text, c"-")
    cdef int64_t month = digits(&text, 2, 12)
    text.failed |= skip(&text, c"-") != has_dashes
    cdef int64_t day = digits(&text, 2, 31)
    cdef int64_t days = days_from_civil(year, month, day)
    if year == 0 or month == 0 or day == 0 or days >= days_from_civil(year, month + 1, 1):
        return False
    micros[0] = days * 86_400_000_000LL
    if skip(&text, c"T") or skip(&text, c" ") or skip(&text, c"t"):
        micros[0] += clock_micros(&text)
        skip(&text, c" ")
        if skip(&text, c"+"):
            micros[0] -= clock_micros(&text)
        elif skip(&text, c"-"):
            micros[0] += clock_micros(&text)
        elif skip(&text, c"U"):
            text.failed |= not (skip(&text, c"T") and skip(&text, c"C"))
        elif not skip(&text, c"Z"):
            skip(&text, c"z")
    elif not has_dashes:
        return False  # Eight digits alone may as well be an epoch number.
    return text.at == text.end and not text.failed


cdef int64_t clock_micros(Scanner* text) noexcept nogil:
    cdef int64_t scale = 1_000_000, micros = digits(text, 2, 23) * 3_600_000_000LL
    if skip(text, c":") or at_digit(text):
        micros += digits(text, 2, 59) * 60_000_000
        if skip(text, c":") or at_digit(text):
            # A leap second belongs to the minute that it ends.
            micros += min(digits(text, 2, 60), 59) * scale
            if skip(text, c".") or skip(text, c","):
                text.failed |= not at_digit(text)
                while at_digit(text):
                    scale //= 10
                    micros += digits(text, 1, 9) * scale
    return micros


cdef inline void write_digits(uint8_t* text, int count, int64_t number) noexcept nogil:
    while count:
        count -= 1
        text[count] = c"0" + number % 10
        number //= 10


cdef size_t write_time(int64_t micros, uint8_t* text, bint with_fraction) noexcept nogil:
    cdef int64_t first_day = days_from_civil(1, 1, 1)
    cdef int64_t first_micros = first_day * 86_400_000_000LL
    micros = min(max(micros, first_micros), LAST_MICROS) - first_micros
    cdef int64_t seconds = micros // 1_000_000
    cdef int64_t days = seconds // 86_400 + first_day
    cdef int64_t year = (days - first_day) * 400 // 146_097 + 2, month = 12
    while days_from_civil(year, 1, 1) > days:
        year -= 1
    while days_from_civil(year, month, 1) > days:
        month -= 1
    memcpy(text, <const char*>b"0000-00-00T00:00:00.000000Z", TIME_CHARS)
    write_digits(text, 4, year)
    write_digits(text + 5, 2, month)
    write_digits(text + 8, 2, days - days_from_civil(year, month, 1) + 1)
    write_digits(text + 11, 2, seconds // 3600 % 24)
    write_digits(text + 14, 2, seconds // 60 % 60)
    write_digits(text + 17, 2, seconds % 60)
    if not with_fraction:
        text[19] = c"Z"
        return 20
    write_digits(text + 20, 6, micros % 1_000_000)
    return TIME_CHARS


cdef size_t write_decimal(Cell decimal, uint8_t* text) noexcept nogil:
    """Writes it with no exponent, and no zeros at the end of its fraction."""
    cdef wide billionths = billionths_of(decimal)
    cdef size_t size = 0
    if billionths < 0:
        billionths, text[0], size = -billionths, c"-", 1
    cdef unsigned long long whole = <uint64_t>(billionths // BILLION)
    size += snprintf(<char*>text + size, DECIMAL_CHARS - size, "%llu", whole)
    text[size] = c"."
    write_digits(text + size + 1, PLACES, <int64_t>(billionths % BILLION))
    size += 1 + PLACES
    while text[size - 1] == c"0":
        size -= 1
    return size - (text[size - 1] == c".")


cdef bint is_plain_ascii(const uint8_t* text, size_t size) noexcept nogil:
    """Whether every byte lies from 1 to 127."""
    cdef uint64_t found = 0
    cdef size_t i
    for i in range(0, size - size % 32, 32):
        found |= load_word(text + i) | load_word(text + i + 8)
        found |= load_word(text + i + 16) | load_word(text + i + 24)
    for i in range(size - size % 32, size):
        found |= text[i]
    return found & 0x8080808080808080ULL == 0 and (size == 0 or memchr(text, 0, size) == NULL)


cdef bint is_text(const uint8_t* text, size_t size) noexcept nogil:
    """Whether the bytes are UTF-8 without NUL."""
    cdef size_t more, at = 0
    cdef uint32_t code, least
    while at < size:
        code = text[at]
        at += 1
        if 0 < code < 0x80:
            continue
        more = 1 + (code >= 0xe0) + (code >= 0xf0)
        if not 0xc2 <= code <= 0xf4 or at + more > size:
            return False
        least = 0x80 if more == 1 else 0x800 if more == 2 else 0x10000
        code &= 0x3f >> more
        for _ in range(more):
            if text[at] & 0xc0 != 0x80:
                return False
            code = code << 6 | text[at] & 0x3f
            at += 1
        if code < least or code > 0x10ffff or 0xd800 <= code <= 0xdfff:
            return False
    return True
