"""Picks calls straight out of the bytes of an OTLP request, making no object for a span.

What a span means is decided in `otlp_spans`. This cuts each span down to its *gist*: a span with
only the fields that name the call and its outcome. Gists repeat, so Python reads each only once.
A request that is not plain, or has a span to reject, is refused and left to protobuf's parser.
"""

cimport cython
from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy

from corrie.engine.base.gil cimport release_gil_if_long
from corrie.engine.base.memory cimport Buffer, as32, count32, extend, push32
from corrie.sources.live.traces.wire_format cimport (
    Bytes, Field, Shape, field_of, size_of, take_field,
)
from corrie.stream.kernels.batches cimport Rows
from corrie.stream.kernels.cells cimport INT, NONE, Cell, make, real_cell, text_cell, to_cell


cdef enum:  # The numbers of fields in trace.proto and common.proto.
    RESOURCE_SPANS = 1
    RESOURCE = 1
    SCOPE_SPANS = 2
    SPANS = 2
    TRACE_ID = 1
    TRACE_STATE = 3
    NAME = 5
    KIND = 6
    START = 7
    END = 8
    ATTRIBUTES = 9
    STATUS = 15
    STATUS_CODE = 3
    KEY = 1
    VALUE = 2
    STRING_VALUE = 1

cdef enum:
    SERVER = 2
    CONSUMER = 5

cdef enum:
    TRACE_ID_BYTES = 16
    MOST_KEYS = 32
    MEMO_BYTES = 8 << 20
    MEMO_ENTRY_BYTES = 400

cdef enum:  # The places of a call's fields in CALL_FIELDS, and then a cell that is always null.
    OF_RESOURCE = 0
    OF_GIST = 2
    OF_TRACE_STATE = 6
    TIME_CELL = 7
    LATENCY_CELL = 8
    TRACE_ID_CELL = 9
    ABSENT_CELL = 10

GIST_FIELDS = ("endpoint", "status", "error", "caller")
CALL_FIELDS = (
    "service", "instance", *GIST_FIELDS, "adjusted_count", "time", "latency_ms", "trace_id"
)


@cython.final
cdef class Memo:
    """Remembers the values that a function makes of some bytes, within a limit of memory."""

    cdef object function
    cdef dict known
    cdef size_t size_bytes

    def __init__(self, function):
        self.function, self.known = function, {}

    cdef tuple fill(self, Bytes given, Cell* cells):
        # Returns the values, which must stay alive while the cells are used.
        cdef bytes key = (<const char*>given.at)[:size_of(given)]
        cdef tuple values = self.known.get(key)
        cdef Py_ssize_t i
        if values is None:
            values = self.function(key)
            if self.size_bytes > MEMO_BYTES:
                self.known, self.size_bytes = {}, 0
            self.known[key] = values
            self.size_bytes += size_of(given) + MEMO_ENTRY_BYTES
        for i in range(len(values)):
            to_cell(values[i], cells + i)
        return values


@cython.final
cdef class SpanPicker:
    """Any thread may use it."""

    cdef Shape shape
    cdef Memo resources, gists, trace_states
    cdef Buffer places  # For each field that the pipeline reads, its place among a call's.
    cdef list names
    cdef Bytes keys[MOST_KEYS]
    cdef uint32_t keys_by_size[64]
    cdef uint32_t method_keys, route_keys, path_keys

    def __init__(self, descriptor, paths, keys, of_resource, of_gist, of_trace_state):
        cdef bytes name
        self.shape, self.places = Shape(descriptor), Buffer()
        self.resources, self.gists = Memo(of_resource), Memo(of_gist)
        self.trace_states = Memo(of_trace_state)
        for path in paths:
            is_field = len(path) == 1 and path[0] in CALL_FIELDS
            push32(self.places, CALL_FIELDS.index(path[0]) if is_field else ABSENT_CELL)
        self.names = [key.encode() for group in keys for key in group]
        assert len(self.names) <= MOST_KEYS
        for i, name in enumerate(self.names):
            self.keys[i] = Bytes(name, <const uint8_t*>name + len(name))
            self.keys_by_size[len(name) % 64] |= 1 << i
        self.method_keys, self.route_keys, self.path_keys = [
            sum([1 << self.names.index(key.encode()) for key in group])
            for group in (keys.method, keys.route, keys.path)
        ]

    def read(self, bytes body not None):
        """The calls as rows, or None if the request is refused."""
        cdef Bytes request = Bytes(body, <const uint8_t*>body + len(body))
        cdef Field group, scope, span
        cdef Cell[ABSENT_CELL + 1] call
        cdef bint is_plain
        release_gil_if_long(len(body) // 256)
        with nogil:
            is_plain = self.shape.is_plain(request, 0, 0)
        if not is_plain:
            return None
        cdef Rows rows = Rows(count32(self.places))
        cdef Buffer scratch = Buffer()
        call[ABSENT_CELL] = make(NONE, 0)
        while take_field(&request, &group):
            if group.number != RESOURCE_SPANS:
                continue
            _held = self.resources.fill(
                field_of(group.content, RESOURCE).content, &call[OF_RESOURCE]
            )
            while take_field(&group.content, &scope):
                while scope.number == SCOPE_SPANS and take_field(&scope.content, &span):
                    if span.number == SPANS and not self.add(span.content, call, scratch, rows):
                        return None
        return rows

    cdef bint add(self, Bytes span, Cell* call, Buffer scratch, Rows rows) except -1:
        cdef Field field
        cdef Bytes[MOST_KEYS] pairs
        cdef Bytes trace_id = Bytes(span.at, span.at)
        cdef Bytes trace_state = trace_id, name = trace_id, status = trace_id
        cdef uint64_t start = 0, end = 0
        cdef uint32_t present = 0, with_text = 0
        cdef int32_t kind = 0
        cdef int key
        while take_field(&span, &field):
            if field.number == ATTRIBUTES:
                key = self.key_of(field_of(field.content, KEY).content)
                if key >= 0:  # Of two equal keys, the last counts.
                    pairs[key], present = field.whole, present | <uint32_t>1 << key
                    with_text &= ~(<uint32_t>1 << key)
                    with_text |= <uint32_t>has_text(field.content) << key
            elif field.number == TRACE_ID:
                trace_id = field.content
            elif field.number == TRACE_STATE:
                trace_state = field.content
            elif field.number == NAME:
                name = field.whole
            elif field.number == KIND:
                kind = <int32_t>field.integer
            elif field.number == START:
                start = field.integer
            elif field.number == END:
                end = field.integer
            elif field.number == STATUS:
                status = field_of(field.content, STATUS_CODE).whole
        if kind != SERVER and kind != CONSUMER:
            return True
        if not 0 < start <= end or size_of(trace_id) > TRACE_ID_BYTES:
            return False

        scratch.size = 0
        if with_text & self.method_keys and with_text & self.route_keys:
            present &= ~self.path_keys  # They hold ids, so few gists would repeat.
        else:
            append(scratch, name)
        for key in range(len(self.names)):
            if present >> key & 1:
                append(scratch, pairs[key])
        cdef uint8_t[2] status_head = [STATUS << 3 | 2, <uint8_t>size_of(status)]
        append(scratch, Bytes(&status_head[0], &status_head[0] + 2))
        append(scratch, status)
        _held = self.gists.fill(Bytes(scratch.data, scratch.data + scratch.size), call + OF_GIST)
        self.trace_states.fill(trace_state, call + OF_TRACE_STATE)

        cdef uint8_t[2 * TRACE_ID_BYTES] digits
        call[TRACE_ID_CELL] = hex_cell(trace_id, &digits[0])
        call[TIME_CELL] = make(INT, start // 1_000_000)
        call[LATENCY_CELL] = real_cell(<double>(end - start) / 1e6)
        scratch.size = 0
        cdef Cell* row = <Cell*>extend(scratch, rows.width * sizeof(Cell))
        cdef size_t i
        for i in range(rows.width):
            row[i] = call[as32(self.places)[i]]
        rows.append(row)
        return True

    cdef inline int key_of(self, Bytes key) noexcept:
        cdef uint32_t candidates = self.keys_by_size[size_of(key) % 64]
        cdef int i = 0
        while candidates:
            if candidates & 1 and size_of(self.keys[i]) == size_of(key):
                if memcmp(self.keys[i].at, key.at, size_of(key)) == 0:
                    return i
            candidates, i = candidates >> 1, i + 1
        return -1


cdef inline bint has_text(Bytes pair) noexcept:
    return size_of(field_of(field_of(pair, VALUE).content, STRING_VALUE).content) > 0


cdef inline int append(Buffer buffer, Bytes some) except -1:
    memcpy(extend(buffer, size_of(some)), some.at, size_of(some))
    return 0


cdef inline Cell hex_cell(Bytes some, uint8_t* into) noexcept:
    cdef const char* digits = b"0123456789abcdef"
    cdef size_t i
    for i in range(size_of(some)):
        into[2 * i], into[2 * i + 1] = digits[some.at[i] >> 4], digits[some.at[i] & 15]
    return text_cell(into, 2 * size_of(some))
