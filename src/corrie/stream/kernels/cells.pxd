from libc.stdint cimport INT64_MIN, int32_t, int64_t, uint32_t, uint64_t, uint8_t
from libc.string cimport memcmp, memcpy

from corrie.engine.base.bits cimport load_word


cdef extern from * nogil:
    """
    typedef struct {
        uint32_t kind, size;
        union { int64_t integer; double real; const uint8_t* text; };
    } corrie_cell;
    typedef __int128 corrie_wide;
    /* As two whole words, or reading the cell back would stall on the narrower writes. */
    static inline corrie_cell corrie_make(uint64_t kind_and_size, int64_t integer) {
        struct { uint64_t low; int64_t high; } words = {kind_and_size, integer};
        corrie_cell cell;
        __builtin_memcpy(&cell, &words, sizeof cell);
        return cell;
    }
    """
    # The last three share their memory.
    ctypedef struct Cell "corrie_cell":
        uint32_t kind
        uint32_t size
        int64_t integer
        double real
        const uint8_t* text

    Cell make "corrie_make"(uint64_t kind, int64_t integer)

    ctypedef long long wide "corrie_wide"
    bint add_overflows "__builtin_add_overflow"(int64_t a, int64_t b, int64_t* result)
    bint sub_overflows "__builtin_sub_overflow"(int64_t a, int64_t b, int64_t* result)
    bint mul_overflows "__builtin_mul_overflow"(int64_t a, int64_t b, int64_t* result)


# These two repeat kinds.py. The kinds' numbers are stored in databases.
cdef enum:
    NONE, BOOL, INT, REAL, TEXT, TIME, OTHER, BAD, DECIMAL

cdef enum:
    WRONG_TYPE, INFINITE, TOO_LARGE, NOT_TEXT, NOT_CASTABLE, NOT_A_TIME, AHEAD, UNREADABLE
    NOT_A_WEIGHT

cdef enum:
    BLOCK_ROWS = 1024

cdef enum:
    PLACES = 9
    BILLION = 1_000_000_000
    DECIMAL_CHARS = 30


cdef inline Cell bad(uint32_t flaw) noexcept nogil:
    return make(BAD, flaw)


cdef inline Cell real_cell(double real) noexcept nogil:
    cdef Cell cell = make(REAL, 0)
    if real - real != 0:  # NaN or infinite.
        return make(NONE, 0) if real != real else bad(INFINITE)
    if real != 0:
        cell.real = real
    return cell


cdef inline Cell text_cell(const uint8_t* text, size_t size) noexcept nogil:
    return make(TEXT | <uint64_t>size << 32, <int64_t>text)


cdef inline Cell decimal_cell(wide billionths) noexcept nogil:
    cdef wide limit = <wide>10 * BILLION * BILLION * BILLION
    if not -limit < billionths < limit:
        return bad(TOO_LARGE)
    return make(DECIMAL | <uint64_t>(billionths >> 64) << 32, <int64_t>billionths)


cdef inline wide billionths_of(Cell decimal) noexcept nogil:
    return <wide><int32_t>decimal.size * (<wide>1 << 64) + <wide><uint64_t>decimal.integer


cdef inline Cell publishable(Cell cell) noexcept nogil:
    # A dataset uses the smallest integer to mean null, so that value cannot be published.
    return bad(TOO_LARGE) if cell.kind == INT and cell.integer == INT64_MIN else cell


cdef inline bint is_number(Cell cell) noexcept nogil:
    return BOOL <= cell.kind <= REAL


cdef inline bint is_true(Cell cell) noexcept nogil:
    return cell.kind == BOOL and cell.integer != 0


cdef inline double real_of(Cell cell) noexcept nogil:
    return cell.real if cell.kind == REAL else <double>cell.integer


cdef inline bint fits_integer(double real) noexcept nogil:
    return -9223372036854775808.0 <= real < 9223372036854775808.0


cdef inline int64_t floor_to(int64_t number, int64_t step) noexcept nogil:
    cdef int64_t rest = number % step
    return number - rest - (step if rest < 0 else 0)


cdef inline int compare(Cell a, Cell b) noexcept nogil:
    # A total order: numbers by their exact value, text by its bytes, and otherwise by kind.
    cdef int order
    if a.kind != b.kind and not (is_number(a) and is_number(b)):
        return -1 if a.kind < b.kind else 1
    if a.kind == TEXT:
        order = memcmp(a.text, b.text, min(a.size, b.size))
        return order if order else (a.size > b.size) - (a.size < b.size)
    if a.kind == DECIMAL:
        return (billionths_of(a) > billionths_of(b)) - (billionths_of(a) < billionths_of(b))
    if a.kind == REAL or b.kind == REAL:
        if a.kind == b.kind or real_of(a) != real_of(b):
            return (real_of(a) > real_of(b)) - (real_of(a) < real_of(b))
        if not fits_integer(real_of(a)):
            return 1 if a.kind == REAL else -1
        a.integer = <int64_t>a.real if a.kind == REAL else a.integer
        b.integer = <int64_t>b.real if b.kind == REAL else b.integer
    return (a.integer > b.integer) - (a.integer < b.integer)


cdef inline uint64_t last_word(const uint8_t* text, size_t size) noexcept nogil:
    # Returns the bytes after the last whole word, which must exist. It never reads past the end.
    cdef uint32_t low = 0, high = 0
    if size >= 8:
        return load_word(text + size - 8) >> (64 - 8 * (size & 7))
    if size >= 4:
        memcpy(&low, text, 4)
        memcpy(&high, text + size - 4, 4)
        return low | <uint64_t>high << (8 * (size - 4))
    return text[0] | text[size >> 1] << (8 * (size >> 1)) | text[size - 1] << (8 * (size - 1))


cdef object to_cell(object value, Cell* cell)
cdef object to_value(Cell cell)


cdef extern from *:
    # The years 1 to 9999, less a margin for the zones' offsets.
    const int64_t FIRST_MICROS "(-62135424000000000LL)"
    const int64_t LAST_MICROS "253402128000000000LL"


cdef enum:
    TIME_CHARS = 27


cdef int64_t days_from_civil(int64_t year, int64_t month, int64_t day) noexcept nogil
cdef bint read_time(const uint8_t* text, size_t size, int64_t* micros) noexcept nogil
cdef size_t write_time(int64_t micros, uint8_t* text, bint with_fraction) noexcept nogil
cdef size_t write_decimal(Cell decimal, uint8_t* text) noexcept nogil
cdef bint is_text(const uint8_t* text, size_t size) noexcept nogil
cdef bint is_plain_ascii(const uint8_t* text, size_t size) noexcept nogil
