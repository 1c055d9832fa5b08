"""The stored fields at the end of a path, as a term: bytes that sort as the value does.

A term is the one that an ordered index on the path has, so one range serves a scan and the index.
"""

cimport cython
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from corrie.engine.base.bits cimport unzigzag
from corrie.engine.base.memory cimport Buffer, extend
from corrie.engine.base.values cimport BYTES, NULL_BITS, STRING, Value, is_ascii, next_character
from corrie.engine.indexes.keys cimport KeyCodec
from corrie.engine.indexes.number_terms cimport append_rank, append_value

from corrie.engine.indexes.value_terms import NUMBER
from corrie.schema.shapes import LogicalKind, is_kind


cdef enum:
    PLAIN, TEXT, DECIMAL, UUID

cdef enum:
    # The second byte of a number's term in `value_terms`.
    LEAST, NEGATIVE, ZERO, POSITIVE, GREATEST

cdef uint8_t number_family = NUMBER[0]


@cython.final
cdef class Operand:
    def __init__(self, KeyCodec codec):
        """`codec` has one part."""
        self.paths = codec.paths
        assert self.paths.count <= MAX_FIELDS
        shape, field_type = codec.parts[0].shape, self.paths.paths[0].field_type
        if is_kind(shape, LogicalKind.DECIMAL, LogicalKind.WIDE_INTEGER):
            self.form = DECIMAL
        elif is_kind(shape, LogicalKind.UUID):
            self.form = UUID
        else:
            self.form = TEXT if field_type == STRING else PLAIN
        self.has_fixed_size = field_type != STRING and field_type != BYTES
        self.is_number = self.has_fixed_size and self.paths.count == 1

    def term_of(self, KeyCodec codec, value):
        """Raises Refused."""
        cdef Value[MAX_FIELDS] values
        cdef Buffer term = Buffer()
        _owner = codec.encode(value, values)
        self.append_term(values, term)
        return bytes(term)

    cdef int append_term(self, const Value* values, Buffer term) except -1 nogil:
        cdef int i
        for i in range(self.paths.count):
            if values[i].bits == NULL_BITS:
                return IS_NULL
        if self.form == TEXT:
            return append_text(values[0], term)
        if self.form == DECIMAL:
            return append_decimal(values[0].data, values[0].data + values[0].bits, term)
        for i in range(self.paths.count):
            if self.form == UUID:
                append_rank(term, unzigzag(values[i].bits))
            elif not append_value(term, values[i], self.paths.paths[i].field_type):
                return IS_NAN
        return HAS_TERM


cdef inline int append_text(Value text, Buffer term) except -1 nogil:
    """As UTF-8, in which a lone surrogate has three bytes."""
    if is_ascii(text.data, text.bits):
        memcpy(extend(term, text.bits), text.data, text.bits)
        return HAS_TERM
    cdef const uint8_t* at = text.data
    cdef uint8_t* out
    cdef uint32_t character
    cdef int i, more
    while at < text.data + text.bits:
        character = next_character(&at, text.data + text.bits)
        more = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000)
        out = extend(term, 1 + more)
        for i in range(more, 0, -1):
            out[i] = 0x80 | character & 0x3f
            character >>= 6
        out[0] = character | (0xff80 >> more if more else 0)
    return HAS_TERM


cdef int append_decimal(const uint8_t* at, const uint8_t* end, Buffer term) except -1 nogil:
    """Does for the text of a Decimal what `value_terms.plain_term` does for its value."""
    cdef bint is_negative = at < end and at[0] == c"-"
    at += is_negative
    if at == end or not (c"0" <= at[0] <= c"9" or at[0] == c"I"):
        return IS_NAN
    extend(term, 1)[0] = number_family
    if at[0] == c"I":
        extend(term, 1)[0] = LEAST if is_negative else GREATEST
        return HAS_TERM
    cdef const uint8_t* first = NULL
    cdef const uint8_t* last = NULL
    cdef const uint8_t* point = NULL
    while at < end and at[0] | 32 != c"e":
        if at[0] == c".":
            point = at
        elif at[0] != c"0":
            first, last = first if first != NULL else at, at
        at += 1
    if first == NULL:
        extend(term, 1)[0] = ZERO
        return HAS_TERM
    point = at if point == NULL else point
    extend(term, 1)[0] = NEGATIVE if is_negative else POSITIVE
    cdef size_t i, start = term.size
    cdef int64_t exponent = exponent_in(at, end) + (point - first) - (first < point)
    append_rank(term, <uint64_t>exponent ^ <uint64_t>1 << 63)
    for i in range(<size_t>(last + 1 - first)):
        if first[i] != c".":
            extend(term, 1)[0] = first[i]
    extend(term, 1)[0] = 0
    if is_negative:
        for i in range(start, term.size):
            term.data[i] ^= 0xff
    return HAS_TERM


cdef inline int64_t exponent_in(const uint8_t* at, const uint8_t* end) noexcept nogil:
    """Of text such as `E-7`, or 0 for none."""
    cdef uint64_t magnitude = 0
    cdef bint is_negative = False
    while at < end:
        is_negative |= at[0] == c"-"
        if c"0" <= at[0] <= c"9":
            magnitude = 10 * magnitude + at[0] - c"0"
        at += 1
    return -magnitude if is_negative else magnitude
