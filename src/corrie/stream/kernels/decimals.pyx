"""The operations on decimals that must round. A half goes to the even neighbour, as in Python."""

from libc.stdint cimport int64_t, uint8_t

from corrie.stream.kernels.cells cimport BILLION, PLACES, TOO_LARGE, Cell, bad, decimal_cell, wide


cdef extern from * nogil:
    bint wide_mul_overflows "__builtin_mul_overflow"(wide a, wide b, wide* result)

cdef enum:
    MOST_DIGITS = 36  # So many fit in 128 bits, with one to spare.


cdef bint read_decimal(Cell text, Cell* decimal) noexcept nogil:
    """Returns whether the text is a number, such as `-12.50` or `1.25E+3`."""
    cdef const uint8_t* at = text.text
    cdef const uint8_t* end = text.text + text.size
    cdef int sign = read_sign(&at, end), kept = 0
    cdef int64_t exponent = 0
    cdef wide digits = 0
    cdef bint has_digit = False, is_fraction = False, has_more = False
    while at < end and (c"0" <= at[0] <= c"9" or at[0] == c"." and not is_fraction):
        if at[0] == c".":
            is_fraction = True
        elif kept < MOST_DIGITS:
            digits, has_digit = 10 * digits + (at[0] - c"0"), True
            kept += digits != 0
            exponent -= is_fraction
        else:
            has_more |= at[0] != c"0"
            exponent += not is_fraction
        at += 1
    if not has_digit or at < end and not add_exponent(at, end, &exponent):
        return False
    # One more digit stands for all that were dropped, so that they still break a tie.
    decimal[0] = shifted(sign * (10 * digits + has_more), exponent - 1 + PLACES)
    return True


cdef inline int read_sign(const uint8_t** at, const uint8_t* end) noexcept nogil:
    cdef uint8_t mark = at[0][0] if at[0] < end else 0
    at[0] += mark == c"-" or mark == c"+"
    return -1 if mark == c"-" else 1


cdef bint add_exponent(const uint8_t* at, const uint8_t* end, int64_t* exponent) noexcept nogil:
    if at[0] | 32 != c"e":
        return False
    at += 1
    cdef int64_t number = 0, sign = read_sign(&at, end)
    cdef const uint8_t* first = at
    while at < end and c"0" <= at[0] <= c"9":
        number = min(10 * number + at[0] - c"0", <int64_t>1 << 40)
        at += 1
    exponent[0] += sign * number
    return first < at == end


cdef Cell shifted(wide digits, int64_t exponent) noexcept nogil:
    """The decimal of `digits * 10 ** exponent` billionths."""
    if digits == 0 or exponent < -MOST_DIGITS - 1:
        return decimal_cell(0)
    if exponent < 0:
        return decimal_cell(divided(digits, power_of_ten(-exponent)))
    if exponent > MOST_DIGITS or wide_mul_overflows(digits, power_of_ten(exponent), &digits):
        return bad(TOO_LARGE)
    return decimal_cell(digits)


cdef Cell multiplied(wide a, wide b) noexcept nogil:
    if wide_mul_overflows(a, b, &a):
        return bad(TOO_LARGE)
    return decimal_cell(divided(a, BILLION))


cdef Cell rounded_to(wide billionths, double places) noexcept nogil:
    cdef wide step = power_of_ten(<int>min(max(PLACES - places, 0.0), <double>MOST_DIGITS))
    return decimal_cell(divided(billionths, step) * step)


cdef inline wide divided(wide number, wide divisor) noexcept nogil:
    cdef wide size = -number if number < 0 else number
    cdef wide quotient = size // divisor
    cdef wide twice_rest = 2 * (size - quotient * divisor)
    quotient += twice_rest > divisor or twice_rest == divisor and quotient & 1 != 0
    return -quotient if number < 0 else quotient


cdef inline wide power_of_ten(int exponent) noexcept nogil:
    cdef wide power = 1
    for _ in range(exponent):
        power *= 10
    return power
