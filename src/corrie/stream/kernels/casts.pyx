"""Converts a cell of one kind to another kind. Null and bad cells pass through unchanged."""

from libc.math cimport fabs, floor, rint
from libc.stdint cimport int64_t, uint8_t
from libc.stdio cimport snprintf
from libc.stdlib cimport strtod
from libc.string cimport memcpy, strpbrk

from corrie.stream.kernels.cells cimport (
    BAD, BILLION, BOOL, DECIMAL, FIRST_MICROS, INT, LAST_MICROS, NONE, NOT_A_TIME, NOT_A_WEIGHT,
    NOT_CASTABLE, REAL, TEXT, TIME, TOO_LARGE, WRONG_TYPE, Cell, add_overflows, bad, billionths_of,
    decimal_cell, fits_integer, floor_to, is_number, make, mul_overflows, read_time, real_cell,
    real_of, text_cell, wide, write_decimal, write_time,
)
from corrie.stream.kernels.decimals cimport read_decimal


cdef extern from "<strings.h>" nogil:
    int strncasecmp(const char* a, const char* b, size_t size)

cdef extern from "<locale.h>" nogil:
    cdef struct lconv:
        char* decimal_point
    lconv* localeconv()


cdef inline bint is_digit(uint8_t character) noexcept nogil:
    return c"0" <= character <= c"9"


cdef inline bint spells(Cell text, const char* word, size_t size) noexcept nogil:
    return text.size == size and strncasecmp(<const char*>text.text, word, size) == 0


cdef inline Cell stripped(Cell text) noexcept nogil:
    while text.size and text.text[0] == c" ":
        text = text_cell(text.text + 1, text.size - 1)
    while text.size and text.text[text.size - 1] == c" ":
        text.size -= 1
    return text


cdef Cell parse(Cell text) noexcept nogil:
    """Returns the number or boolean that the text holds, or else the text."""
    cdef Cell bare = stripped(text)
    if bare.size == 0 or bare.size >= 64:
        return text
    cdef int64_t number = 0, sign = -1 if bare.text[0] == c"-" else 1
    cdef size_t first = sign < 0 or bare.text[0] == c"+"
    cdef size_t at = first
    cdef bint overflowed = False
    while at < bare.size and is_digit(bare.text[at]):
        overflowed |= mul_overflows(number, 10, &number)
        overflowed |= add_overflows(number, sign * (bare.text[at] - c"0"), &number)
        at += 1
    if first < at == bare.size:
        return text if overflowed else make(INT, number)
    if spells(bare, b"true", 4) or spells(bare, b"false", 5):
        return make(BOOL, bare.size == 4)
    if spells(bare, b"nan", 3):
        return make(NONE, 0)
    cdef char[64] copy
    cdef char* end
    for at in range(bare.size):
        copy[at] = bare.text[at]
        if copy[at] == c".":
            copy[at] = localeconv().decimal_point[0]
        elif not is_digit(copy[at]) and copy[at] not in b"+-eE":
            return text
    copy[bare.size] = 0
    cdef double real = strtod(&copy[0], &end)
    return real_cell(real) if end == &copy[bare.size] else text


cdef Cell guess(Cell text) noexcept nogil:
    """Infers the type of a CSV cell. `007` stays text, as a number would lose its zeros."""
    if text.size > 1 and text.text[0] == c"0" and is_digit(text.text[1]):
        return text
    cdef Cell parsed = parse(text)
    return text if parsed.kind == BAD else parsed


cdef inline Cell refused(Cell cell) noexcept nogil:
    if cell.kind == NONE or cell.kind == BAD:
        return cell
    return bad(NOT_CASTABLE if cell.kind == TEXT else WRONG_TYPE)


cdef Cell to_integer(Cell cell, bint must_be_whole) noexcept nogil:
    cdef wide whole
    if cell.kind == DECIMAL:
        whole = billionths_of(cell) // BILLION
        if must_be_whole and whole * BILLION != billionths_of(cell):
            return bad(NOT_CASTABLE)
        return make(INT, <int64_t>whole) if <int64_t>whole == whole else bad(TOO_LARGE)
    cell = parse(cell) if cell.kind == TEXT else cell
    if cell.kind != REAL:
        return make(INT, cell.integer) if is_number(cell) else refused(cell)
    if must_be_whole and cell.real != floor(cell.real):
        return bad(NOT_CASTABLE)
    return make(INT, <int64_t>cell.real) if fits_integer(cell.real) else bad(TOO_LARGE)


cdef Cell to_real(Cell cell) noexcept nogil:
    if cell.kind == DECIMAL:
        return real_cell(<double>billionths_of(cell) / <double>BILLION)
    cell = parse(cell) if cell.kind == TEXT else cell
    return real_cell(real_of(cell)) if is_number(cell) else refused(cell)


cdef Cell to_decimal(Cell cell) noexcept nogil:
    """A float counts as the decimal that it prints as."""
    cdef uint8_t[FORMATTED_CHARS] printed
    cdef Cell decimal
    if cell.kind == REAL:
        if fabs(cell.real) < 1e6:  # Up to here, a double's error is far below a billionth.
            return decimal_cell(<int64_t>rint(cell.real * <double>BILLION))
        cell = to_text(cell, &printed[0])
    if cell.kind == TEXT:
        if read_decimal(stripped(cell), &decimal):
            return decimal
        cell = parse(cell)
    if cell.kind == INT or cell.kind == BOOL:
        return decimal_cell(<wide>cell.integer * BILLION)
    return cell if cell.kind == DECIMAL else refused(cell)


cdef Cell to_weight(Cell cell) noexcept nogil:
    """An event without a weight was not sampled, so it counts once."""
    if cell.kind == NONE:
        return make(INT, 1)
    if cell.kind == BAD or is_number(cell) and 0 < real_of(cell) <= <double>BILLION:
        return cell
    return bad(NOT_A_WEIGHT)


cdef Cell to_boolean(Cell cell) noexcept nogil:
    cell = parse(cell) if cell.kind == TEXT else cell
    return make(BOOL, cell.integer != 0) if is_number(cell) else refused(cell)


cdef Cell to_time(Cell cell, int64_t unit_nanos) noexcept nogil:
    cdef int64_t micros = cell.integer
    cdef double real
    if cell.kind == TEXT and not read_time(cell.text, cell.size, &micros):
        cell = parse(cell)
        if cell.kind == TEXT:
            return bad(NOT_A_TIME)
    if cell.kind == INT and unit_nanos < 1000:
        # Nanoseconds. The bound keeps rounding down from passing the least integer.
        micros = floor_to(max(cell.integer, -9_223_372_036_854_775_000LL), 1000) // 1000
    elif cell.kind == INT:
        if mul_overflows(cell.integer, unit_nanos // 1000, &micros):
            return bad(NOT_A_TIME)
    elif cell.kind == REAL:
        real = floor(cell.real * (unit_nanos / 1000.0))
        if not fits_integer(real):
            return bad(NOT_A_TIME)
        micros = <int64_t>real
    elif cell.kind != TIME and cell.kind != TEXT:
        return refused(cell)
    return make(TIME, micros) if FIRST_MICROS <= micros <= LAST_MICROS else bad(NOT_A_TIME)


cdef Cell to_text(Cell cell, uint8_t* into) noexcept nogil:
    """`into` must have room for FORMATTED_CHARS bytes."""
    cdef char* text = <char*>into
    cdef int digits, size = 0
    if cell.kind == INT:
        return text_cell(into, snprintf(text, FORMATTED_CHARS, "%lld", <long long>cell.integer))
    if cell.kind == BOOL:
        if cell.integer:
            return text_cell(<const uint8_t*>b"true", 4)
        return text_cell(<const uint8_t*>b"false", 5)
    if cell.kind == TIME:
        return text_cell(into, write_time(cell.integer, into, True))
    if cell.kind == DECIMAL:
        return text_cell(into, write_decimal(cell, into))
    if cell.kind != REAL:
        return cell if cell.kind == TEXT else refused(cell)
    for digits in range(15, 18):  # The fewest that read back as the same double.
        size = snprintf(text, FORMATTED_CHARS, "%.*g", digits, cell.real)
        if strtod(text, NULL) == cell.real:
            break
    text = strpbrk(text, ",")  # The locale may have written a decimal comma.
    if text != NULL:
        text[0] = c"."
    return text_cell(into, size)


cdef Cell to_route(Cell cell, uint8_t* into) noexcept nogil:
    """Drops a path's query and replaces each id with `{id}`. `into` needs four times its size."""
    if cell.kind != TEXT:
        return refused(cell)
    cdef size_t at, start = 0, size = 0
    for at in range(<size_t>cell.size + 1):
        if at < cell.size and cell.text[at] not in b"/?#":
            continue
        if is_id(cell.text + start, at - start):
            memcpy(into + size, <const char*>b"{id}", 4)
            size += 4
        else:
            memcpy(into + size, cell.text + start, at - start)
            size += at - start
        if at == cell.size or cell.text[at] != c"/":
            break
        into[size] = c"/"
        size, start = size + 1, at + 1
    return text_cell(into, size)


cdef bint is_id(const uint8_t* text, size_t size) noexcept nogil:
    # An id is a number, or 16 or more hexadecimal digits and dashes, like a UUID or a hash.
    cdef size_t i, digits = 0
    for i in range(size):
        if is_digit(text[i]):
            digits += 1
        elif text[i] != c"-" and not c"a" <= text[i] | 32 <= c"f":
            return False
    return digits > 0 and (digits == size or size >= 16)


def route(str path not None):
    """The `route()` of expressions, for sources that name endpoints themselves."""
    cdef bytes text = path.encode()
    cdef bytearray room = bytearray(4 * len(text))
    cdef Cell made = to_route(text_cell(text, len(text)), <uint8_t*><char*>room)
    return (<const char*>made.text)[:made.size].decode()
