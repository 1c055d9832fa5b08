"""Evaluates expressions over a block of rows, one operation at a time.

Each node has a column of cells. The caller fills those of the inputs, and `run` fills the others
in order. Logic is SQL's: an operation on null gives null, and so does a division by zero.
"""

cimport cython
from libc.math cimport fabs, floor, isfinite, pow, rint
from libc.stdint cimport INT64_MAX, int64_t, uint8_t, uint32_t
from libc.string cimport memcmp, memcpy

from corrie.engine.base.memory cimport Buffer
from corrie.stream.kernels.casts cimport (
    FORMATTED_CHARS, epoch_time, to_boolean, to_decimal, to_integer, to_real, to_route, to_text,
    to_time, to_weight,
)
from corrie.stream.kernels.cells cimport (
    AHEAD, BAD, BILLION, BLOCK_ROWS, BOOL, DECIMAL, INT, NONE, OTHER, REAL, TEXT, TIME, TOO_LARGE,
    WRONG_TYPE, Cell, add_overflows, bad, billionths_of, compare, decimal_cell, is_number, is_true,
    make, mul_overflows, publishable, real_cell, real_of, sub_overflows, text_cell, to_cell, wide,
)
from corrie.stream.kernels.decimals cimport multiplied, rounded_to

# These match the order of OPERATIONS. Each line is a family, which the code tests by range.
cdef enum:
    INPUT, CONSTANT
    ADD, SUBTRACT, MULTIPLY, DIVIDE, FLOOR_DIVIDE, MODULO, ROUND, ABS
    EQUAL, LESS, CONTAINS, STARTS_WITH, ENDS_WITH
    AND, OR, NOT, TRUTH, IS_NULL, CHOOSE, COALESCE
    TO_INT, TO_WHOLE, TO_FLOAT, TO_DECIMAL, TO_BOOL, TO_TIME, TO_WEIGHT
    NOT_AHEAD, PUBLISHABLE, USABLE
    TO_STR, ROUTE, LOWER

OPERATIONS = (
    "input", "constant",
    "+", "-", "*", "/", "//", "%", "round", "abs",
    "==", "<", "contains", "startswith", "endswith",
    "and", "or", "not", "truth", "is_null", "if", "coalesce",
    "int", "whole", "float", "decimal", "bool", "time", "weight",
    "not_ahead", "publishable", "usable",
    "str", "route", "lower",
)


cdef struct Step:
    int operation
    size_t[3] operands
    void* texts  # A Buffer, for an operation that makes text.


@cython.final
cdef class Frame:
    """One thread uses it at a time."""

    def __init__(self, nodes):
        """A node has an `operation`, `operands` that come before it, and a constant's `value`."""
        cdef Step* step
        cdef Cell cell
        cdef size_t i, row
        self.step_count, self.held, self.latest_micros = len(nodes), [], INT64_MAX
        self.steps = Buffer(len(nodes) * sizeof(Step))
        self.cells = Buffer(len(nodes) * BLOCK_ROWS * sizeof(Cell))
        self.columns, self.kinds = Buffer(len(nodes) * sizeof(Cell*)), Buffer(len(nodes) * 4)
        for i, node in enumerate(nodes):
            step = <Step*>self.steps.data + i
            (<Cell**>self.columns.data)[i] = <Cell*>self.cells.data + i * BLOCK_ROWS
            step.operation = OPERATIONS.index(node.operation)
            for position, operand in enumerate(node.operands):
                step.operands[position] = operand.index
            if step.operation == CONSTANT:
                self.held.append(to_cell(node.value, &cell))
                for row in range(<size_t>BLOCK_ROWS):
                    column(self, i)[row] = cell
            elif step.operation >= TO_STR:
                texts = Buffer()
                self.held.append(texts)
                step.texts = <void*>texts

    cdef int run(self, size_t rows) except -1 nogil:
        cdef Step* step
        cdef Cell* out
        cdef size_t node
        cdef Cell** columns = <Cell**>self.columns.data
        cdef uint32_t* kinds = <uint32_t*>self.kinds.data
        for node in range(self.step_count):
            step, out = <Step*>self.steps.data + node, <Cell*>self.cells.data + node * BLOCK_ROWS
            if changes_nothing(self, step, rows):
                columns[node], kinds[node] = columns[step.operands[0]], kinds[step.operands[0]]
                continue
            if step.operation >= TO_STR:
                make_text(step, columns[step.operands[0]], out, rows)
            elif step.operation > CONSTANT:
                compute(self, step, out, rows)
            columns[node] = out
            kinds[node] = kinds_of(out, 1 if step.operation == CONSTANT else rows)
        return 0

    cdef Cell* writable(self, size_t node, size_t rows) noexcept nogil:
        """The node's column, in cells of its own. Until then it may share its operand's."""
        cdef Cell* own = <Cell*>self.cells.data + node * BLOCK_ROWS
        if column(self, node) != own:
            memcpy(own, column(self, node), rows * sizeof(Cell))
            (<Cell**>self.columns.data)[node] = own
        return own


cdef uint32_t kinds_of(const Cell* cells, size_t rows) noexcept nogil:
    """Returns a bit for each kind found. Most columns have one kind, which is checked first."""
    cdef uint32_t differing = 0, first = cells.kind, kinds = 1 << first
    cdef size_t i
    for i in range(0, rows - rows % 4, 4):
        differing |= (cells[i].kind ^ first) | (cells[i + 1].kind ^ first)
        differing |= (cells[i + 2].kind ^ first) | (cells[i + 3].kind ^ first)
    for i in range(0 if differing else rows - rows % 4, rows):
        kinds |= 1 << cells[i].kind
    return kinds


cdef bint changes_nothing(Frame frame, Step* step, size_t rows) noexcept nogil:
    cdef uint32_t kinds = kinds_in(frame, step.operands[0]) & ~(1 << NONE)
    cdef const Cell* cells = column(frame, step.operands[0])
    cdef int64_t greatest = 0
    cdef size_t i
    if step.operation == NOT_AHEAD:
        for i in range(rows):
            greatest = max(greatest, cells[i].integer)
        return greatest <= frame.latest_micros
    return (
        step.operation == USABLE
        or step.operation == TRUTH and kinds == 1 << BOOL
        or step.operation == TO_TIME and kinds == 1 << TIME
        or step.operation == PUBLISHABLE and not kinds & 1 << INT
    )


cdef void compute(Frame frame, Step* step, Cell* out, size_t rows) noexcept nogil:
    cdef Cell* a = column(frame, step.operands[0])
    cdef Cell* b = column(frame, step.operands[1])
    cdef Cell* c = column(frame, step.operands[2])
    cdef int operation = step.operation
    cdef size_t i
    if operation == CHOOSE:
        for i in range(rows):
            # A bad condition is passed on, so that a check finds it.
            out[i] = (b if is_true(a[i]) else a if a[i].kind == BAD else c)[i]
    elif operation == TRUTH:
        for i in range(rows):
            out[i] = a[i] if a[i].kind <= BOOL else truth(a[i])
    elif operation == TO_TIME:
        for i in range(rows):
            out[i] = epoch_time(a[i], b.integer)
    elif operation == PUBLISHABLE:
        for i in range(rows):
            out[i] = publishable(a[i])
    elif operation == NOT_AHEAD:
        for i in range(rows):
            out[i] = a[i]
            if a[i].integer > frame.latest_micros and a[i].kind == TIME:
                out[i] = bad(AHEAD)
    elif operation <= ENDS_WITH:
        for i in range(rows):
            if a[i].kind == BAD or b[i].kind == BAD:
                out[i] = a[i] if a[i].kind == BAD else b[i]
            elif a[i].kind == NONE or b[i].kind == NONE:
                out[i] = make(NONE, 0)
            elif operation <= ABS:
                out[i] = arithmetic(operation, a[i], b[i])
            else:
                out[i] = comparison(operation, a[i], b[i])
    else:
        for i in range(rows):
            out[i] = logic(operation, a[i], b[i])


cdef inline Cell truth(Cell a) noexcept nogil:
    if is_number(a):
        return make(BOOL, a.integer != 0)
    return a if a.kind == BAD else bad(WRONG_TYPE)


cdef Cell arithmetic(int operation, Cell a, Cell b) noexcept nogil:
    if operation == SUBTRACT and a.kind == TIME and b.kind == TIME:
        return real_cell((a.integer - b.integer) / 1000.0)
    if a.kind == DECIMAL:
        return decimal_arithmetic(operation, billionths_of(a), b)
    if not is_number(a) or not is_number(b):
        return bad(WRONG_TYPE)
    cdef double x = real_of(a), y = real_of(b)
    if DIVIDE <= operation <= MODULO and y == 0:
        return make(NONE, 0)
    if operation == DIVIDE:
        return real_cell(x / y)
    if operation == ROUND:
        return real_cell(rounded(x, y))
    if a.kind != REAL and b.kind != REAL:
        return integer_arithmetic(operation, a.integer, b.integer)
    if operation == ADD:
        return real_cell(x + y)
    if operation == SUBTRACT:
        return real_cell(x - y)
    if operation == MULTIPLY:
        return real_cell(x * y)
    if operation == ABS:
        return real_cell(fabs(x))
    return real_cell(floor(x / y) if operation == FLOOR_DIVIDE else x - y * floor(x / y))


cdef Cell decimal_arithmetic(int operation, wide x, Cell b) noexcept nogil:
    # The compiler has made `b` a decimal too, except for `round`. It divides only floats.
    if operation == ROUND:
        return rounded_to(x, real_of(b)) if is_number(b) else bad(WRONG_TYPE)
    cdef wide quotient, y = billionths_of(b)
    if operation == ADD or operation == SUBTRACT:
        return decimal_cell(x + y if operation == ADD else x - y)
    if operation == MULTIPLY:
        return multiplied(x, y)
    if operation == ABS:
        return decimal_cell(-x if x < 0 else x)
    if y == 0:
        return make(NONE, 0)
    quotient = x // y - (x % y != 0 and (x < 0) != (y < 0))
    return decimal_cell(quotient * BILLION if operation == FLOOR_DIVIDE else x - quotient * y)


cdef inline double rounded(double number, double digits) noexcept nogil:
    # This never scales by a negative power of ten, which no double holds exactly.
    cdef double scale = pow(10, fabs(digits))
    if digits < 0:
        return rint(number / scale) * scale if isfinite(scale) else 0
    return rint(number * scale) / scale if isfinite(number * scale) else number


cdef inline Cell integer_arithmetic(int operation, int64_t x, int64_t y) noexcept nogil:
    cdef int64_t result = 0
    cdef bint overflowed = False
    if operation == ADD:
        overflowed = add_overflows(x, y, &result)
    elif operation == SUBTRACT:
        overflowed = sub_overflows(x, y, &result)
    elif operation == MULTIPLY or operation == FLOOR_DIVIDE and y == -1:
        overflowed = mul_overflows(x, y, &result)
    elif operation == ABS:
        overflowed = mul_overflows(x, -1 if x < 0 else 1, &result)
    elif y != -1:
        # C rounds toward zero, and Python down.
        result = x // y if operation == FLOOR_DIVIDE else x % y
        if x % y != 0 and (x < 0) != (y < 0):
            result += -1 if operation == FLOOR_DIVIDE else y
    return bad(TOO_LARGE) if overflowed else make(INT, result)


cdef Cell comparison(int operation, Cell a, Cell b) noexcept nogil:
    cdef size_t at
    if operation <= LESS:
        if a.kind == TIME and b.kind == TEXT or a.kind == TEXT and b.kind == TIME:
            a, b = to_time(a, 1_000_000), to_time(b, 1_000_000)
        if OTHER <= a.kind <= BAD or a.kind != b.kind and not (is_number(a) and is_number(b)):
            return bad(WRONG_TYPE)
        return make(BOOL, compare(a, b) == 0 if operation == EQUAL else compare(a, b) < 0)
    if a.kind != TEXT or b.kind != TEXT:
        return bad(WRONG_TYPE)
    if b.size > a.size:
        return make(BOOL, False)
    cdef size_t first = a.size - b.size if operation == ENDS_WITH else 0
    cdef size_t last = 0 if operation == STARTS_WITH else a.size - b.size
    for at in range(first, last + 1):
        if memcmp(a.text + at, b.text, b.size) == 0:
            return make(BOOL, True)
    return make(BOOL, False)


cdef Cell logic(int operation, Cell a, Cell b) noexcept nogil:
    if operation == AND or operation == OR:
        # The left side guards the right, as in `kind == "call" and status >= 500`.
        if a.kind == BAD or a.kind == BOOL and a.integer == (operation == OR):
            return a
        if a.kind == BOOL or b.kind == BOOL and b.integer == (operation == OR):
            return b
        return make(NONE, 0)
    if operation == NOT:
        return make(BOOL, not a.integer) if a.kind == BOOL else a
    if operation == IS_NULL:
        return make(BOOL, a.kind == NONE)
    if operation == COALESCE:
        return b if a.kind == NONE else a
    if operation == TO_FLOAT:
        return to_real(a)
    if operation == TO_DECIMAL:
        return to_decimal(a)
    if operation == TO_WEIGHT:
        return to_weight(a)
    return to_boolean(a) if operation == TO_BOOL else to_integer(a, operation == TO_WHOLE)


cdef int make_text(Step* step, Cell* a, Cell* out, size_t rows) except -1 nogil:
    cdef size_t i, at, room = 0
    for i in range(rows):
        room += FORMATTED_CHARS + (4 * <size_t>a[i].size if a[i].kind == TEXT else 0)
    (<Buffer>step.texts).reserve(room)
    cdef uint8_t* text = (<Buffer>step.texts).data
    for i in range(rows):
        out[i] = to_route(a[i], text) if step.operation == ROUTE else to_text(a[i], text)
        if out[i].kind != TEXT:
            continue
        if step.operation == LOWER:
            for at in range(out[i].size):
                text[at] = out[i].text[at] + 32 * (c"A" <= out[i].text[at] <= c"Z")
            out[i] = text_cell(text, out[i].size)
        text += out[i].size
    return 0
