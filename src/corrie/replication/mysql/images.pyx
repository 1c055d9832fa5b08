"""The row images of a rows event, with each value as the text that a query would give.

mysql-replication reads the events, but its own values lose too much: an empty set and JSON's null
both become None, the year 0 becomes 1900, negative times with a fraction are wrong, bytes are
decoded as text, and a partial update of JSON keeps only its first change.

A value that cannot be read raises `ValueError`.
"""

cimport cython
from cpython.ref cimport Py_INCREF
from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy
from libc.time cimport gmtime_r, time_t, tm

from corrie.replication.mysql.cursor cimport (
    Cursor,
    big,
    cursor_over,
    little,
    packed,
    take,
    take_bytes,
)

cpdef enum Form:
    SIGNED
    UNSIGNED
    BITS
    FLOAT
    DECIMAL
    YEAR
    DATE
    DATETIME
    TIMESTAMP
    TIME
    BYTES
    JSON

cdef enum:
    MAX_DIGITS = 81
    GROUP_DIGITS = 9
    MAX_FRACTION_DIGITS = 6


cdef struct Text:
    int length
    char characters[MAX_DIGITS + 15]


@cython.final
cdef class Field:
    """How one column lies in an image, and what is wanted of it."""

    cdef Form form
    cdef int size, scale
    cdef readonly bint is_in_old, is_in_new
    cdef object convert

    def __init__(self, Form form, int size, int scale, is_in_old, is_in_new, convert):
        """`size` is a decimal's digits, the bytes of a length before the value, or else its bytes.

        `scale` is the digits after the point. `convert` is None, or takes the bytes or the digits.
        For a partial update of JSON, it takes the old value's bytes and those of the changes.
        """
        is_decimal = form == DECIMAL
        if not 0 <= size <= (MAX_DIGITS if is_decimal else 8):
            raise ValueError(f"a column has the size {size}")
        if not 0 <= scale <= (size if is_decimal else MAX_FRACTION_DIGITS):
            raise ValueError(f"a column has the scale {scale}")
        self.form, self.size, self.scale = form, size, scale
        self.is_in_old, self.is_in_new, self.convert = is_in_old, is_in_new, convert


def decode(list fields not None, bytes rows not None, bytes old, bytes new, bint is_partial):
    """Pairs of the old row and the new. A value that is not wanted is None.

    `old` and `new` have a bit for each column in that image, or are None if there is no such image.
    """
    cdef Cursor cursor = cursor_over(rows)
    cdef Py_ssize_t left_bytes
    cdef const uint8_t* partial_bits
    cdef list changes = []
    cdef dict documents = {} if is_partial else None
    cdef list in_old = None if old is None else present(fields, old, True)
    cdef list in_new = None if new is None else present(fields, new, False)
    cdef Py_ssize_t json_count = sum([(<Field?>it).form == JSON for it in fields])
    while cursor.left_bytes:
        left_bytes, partial_bits, before, after = cursor.left_bytes, NULL, None, None
        if in_old is not None:
            before = image(&cursor, fields, in_old, True, documents, NULL)
        if is_partial and packed(&cursor) & 1:
            partial_bits = take(&cursor, (json_count + 7) // 8)
        if in_new is not None:
            after = image(&cursor, fields, in_new, False, documents, partial_bits)
        if cursor.left_bytes == left_bytes:
            raise ValueError("a row has no columns")
        changes.append((before, after))
    return changes


def decimal_text(bytes value not None, int digits, int scale):
    cdef Cursor cursor = cursor_over(value)
    return read(&cursor, Field(DECIMAL, digits, scale, True, True, None))


cdef list present(list fields, bytes bitmap, bint is_old):
    cdef Cursor cursor = cursor_over(bitmap)
    cdef const uint8_t* bits = take(&cursor, (len(fields) + 7) // 8)
    cdef list flags = [bit(bits, place) for place in range(len(fields))]
    for field, is_present in zip(fields, flags):
        if not is_present and (field.is_in_old if is_old else field.is_in_new):
            raise ValueError("a session logged only a part of its rows, by binlog_row_image")
    return flags


cdef tuple image(
    Cursor* cursor, list fields, list flags, bint is_old, dict documents, const uint8_t* partial
):
    """If the event may have partial updates, `documents` carries the old JSON to the new image."""
    cdef Py_ssize_t place, count = 0, json_count = 0, width = len(fields)
    cdef Field field
    for place in range(width):
        count += flags[place] is True
    cdef const uint8_t* nulls = take(cursor, (count + 7) // 8)
    cdef tuple row = PyTuple_New(width)
    count = 0
    for place in range(width):
        field, value = <Field>fields[place], None
        json_count += field.form == JSON
        if flags[place] is True:
            count += 1
            if bit(nulls, count - 1):
                pass
            elif field.is_in_old if is_old else field.is_in_new:
                value = read(cursor, field)
                if partial and field.form == JSON and bit(partial, json_count - 1):
                    value = field.convert(documents[place], value)
                elif field.convert is not None:
                    value = field.convert(value)
            elif is_old and documents is not None and field.form == JSON:
                documents[place] = read(cursor, field)
            else:
                take(cursor, value_bytes(cursor, field))
        Py_INCREF(value)
        PyTuple_SET_ITEM(row, place, value)
    return row


cdef inline bint bit(const uint8_t* bits, Py_ssize_t place) noexcept:
    return bits[place >> 3] >> (place & 7) & 1


cdef inline uint64_t value_bytes(Cursor* cursor, Field field) except? 0xFFFFFFFFFFFFFFFF:
    if field.form in (BYTES, JSON):
        return little(cursor, field.size)
    if field.form == DECIMAL:
        return decimal_bytes(field.size - field.scale) + decimal_bytes(field.scale)
    return field.size + (field.scale + 1) // 2


cdef bytes read(Cursor* cursor, Field field):
    cdef Text text
    cdef uint64_t number
    text.length = 0
    if field.form in (BYTES, JSON):
        return take_bytes(cursor, little(cursor, field.size))
    if field.form == FLOAT:
        return repr(real(little(cursor, field.size), field.size)).encode()
    if field.form in (SIGNED, UNSIGNED):
        number = little(cursor, field.size)
        if field.form == SIGNED and number >> (8 * field.size - 1):
            put(&text, c"-")
            number = -number & <uint64_t>-1 >> (64 - 8 * field.size)
        put_digits(&text, number, 1)
    elif field.form == BITS:
        put_digits(&text, big(cursor, field.size), 1)
    elif field.form == DECIMAL:
        put_decimal(&text, cursor, field)
    elif field.form == YEAR:
        number = little(cursor, 1)
        put_digits(&text, number and number + 1900, 1)
    elif field.form == DATE:
        number = little(cursor, 3)
        put_date(&text, number >> 9, number >> 5 & 15, number & 31)
    elif field.form == DATETIME:
        number = big(cursor, 5) & ((<uint64_t>1 << 39) - 1)
        put_date(&text, (number >> 22) // 13, (number >> 22) % 13, number >> 17 & 31)
        put(&text, c" ")
        put_clock(&text, number & 0x1FFFF, fraction(cursor, field.scale))
    elif field.form == TIMESTAMP:
        put_timestamp(&text, cursor, field.scale)
    else:
        put_time(&text, cursor, field.scale)
    return text.characters[:text.length]


cdef inline double real(uint64_t bits, int size_bytes) noexcept:
    cdef double wide
    cdef float narrow
    cdef uint32_t low_bits = <uint32_t>bits
    memcpy(&wide, &bits, 8)
    memcpy(&narrow, &low_bits, 4)
    return wide if size_bytes == 8 else narrow


cdef inline int decimal_bytes(int digits) noexcept:
    """Nine digits take four bytes."""
    return digits // GROUP_DIGITS * 4 + min((digits % GROUP_DIGITS + 1) // 2, 4)


cdef int put_decimal(Text* text, Cursor* cursor, Field field) except -1:
    """The first bit is set unless it is negative, and then all the bits are inverted."""
    cdef int whole = field.size - field.scale, digits, size_bytes, left = field.size
    cdef bint is_negative = cursor.left_bytes and cursor.at[0] < 0x80, has_begun = False
    cdef uint64_t group, limit
    if is_negative:
        put(text, c"-")
    while left:
        if left == field.scale:
            if not has_begun:
                put(text, c"0")
            put(text, c".")
            has_begun = True
        digits = (whole - 1) % GROUP_DIGITS + 1 if whole else min(left, GROUP_DIGITS)
        size_bytes = decimal_bytes(digits)
        group = big(cursor, size_bytes)
        if left == field.size:
            group ^= <uint64_t>0x80 << 8 * (size_bytes - 1)
        if is_negative:
            group ^= (<uint64_t>1 << 8 * size_bytes) - 1
        limit = 1
        for _ in range(digits):
            limit *= 10
        if group >= limit:
            raise ValueError("a decimal has too many digits")
        if group or has_begun:
            put_digits(text, group, digits if has_begun else 1)
            has_begun = True
        left, whole = left - digits, max(0, whole - digits)
    if not has_begun:
        put(text, c"0")
    return 0


cdef int put_timestamp(Text* text, Cursor* cursor, int scale) except -1:
    cdef time_t seconds = big(cursor, 4)
    cdef uint64_t micros = fraction(cursor, scale)
    cdef tm moment
    gmtime_r(&seconds, &moment)
    if seconds or micros:
        put_date(text, moment.tm_year + 1900, moment.tm_mon + 1, moment.tm_mday)
    else:
        put_date(text, 0, 0, 0)
    put(text, c" ")
    put_clock(text, moment.tm_hour << 12 | moment.tm_min << 6 | moment.tm_sec, micros)
    return 0


cdef int put_time(Text* text, Cursor* cursor, int scale) except -1:
    """The clock and its fraction are one signed number, with an offset."""
    cdef int fraction_bytes = (scale + 1) // 2, bits = 8 * fraction_bytes
    cdef int64_t number = big(cursor, 3 + fraction_bytes) - (<uint64_t>0x800000 << bits)
    if number < 0:
        put(text, c"-")
        number = -number
    put_clock(text, number >> bits, micros_of(number & ((1 << bits) - 1), fraction_bytes))
    return 0


cdef inline uint64_t fraction(Cursor* cursor, int scale) except? 0xFFFFFFFFFFFFFFFF:
    return micros_of(big(cursor, (scale + 1) // 2), (scale + 1) // 2)


cdef inline uint64_t micros_of(uint64_t number, int size_bytes) noexcept:
    return number * (10_000 if size_bytes == 1 else 100 if size_bytes == 2 else 1)


cdef void put_date(Text* text, uint64_t year, uint64_t month, uint64_t day) noexcept:
    put_digits(text, year, 4)
    put(text, c"-")
    put_digits(text, month, 2)
    put(text, c"-")
    put_digits(text, day, 2)


cdef void put_clock(Text* text, uint64_t clock, uint64_t micros) noexcept:
    """`clock` has the hours, and then six bits each for the minutes and the seconds."""
    put_digits(text, clock >> 12, 2)
    put(text, c":")
    put_digits(text, clock >> 6 & 63, 2)
    put(text, c":")
    put_digits(text, clock & 63, 2)
    put(text, c".")
    put_digits(text, micros, MAX_FRACTION_DIGITS)


cdef inline void put_digits(Text* text, uint64_t number, int least) noexcept:
    cdef char digits[20]
    cdef int count = 0
    while number or count < least:
        digits[count] = c"0" + number % 10
        number //= 10
        count += 1
    while count:
        count -= 1
        put(text, digits[count])


cdef inline void put(Text* text, char character) noexcept:
    text.characters[text.length] = character
    text.length += 1
