"""Times as ISO 8601 text, and which bytes count as text."""

from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memchr, memcpy

from corrie.engine.base.bits cimport load_word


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
