"""Indexes whose terms are computed from Python values: in JSON, in unions, and of decimals.

The parts are those of `ordered_index`, which also searches them. So these indexes follow deltas and
are shared like any other, but they are built with the GIL held.

Walking a `path_graph` gives matches, one for each combination of values. A match is a tuple of
pairs: the number of a path, and its term. A path that it lacks is null.
"""

cimport cython
from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcpy

from corrie.engine.base.json_text cimport json_value
from corrie.engine.base.logical cimport split
from corrie.engine.base.memory cimport extend
from corrie.engine.base.values cimport NULL_BITS, from_value
from corrie.engine.indexes.terms cimport TermList
from corrie.engine.storage.block cimport Range, Row, entry_key, entry_range, entry_value, read_value
from corrie.engine.storage.dataset cimport Dataset
from corrie.engine.storage.layout cimport OBJECT, TypeLayout
from corrie.engine.storage.segment cimport Span, ordinal_at
from corrie.engine.storage.stack cimport Stack, is_current, locate, span_at

from xxhash import xxh3_128_digest

from corrie.engine.indexes.path_graph import NodeKind
from corrie.engine.indexes.text_terms import text_terms
from corrie.engine.indexes.value_terms import FIRST_ORDERED, NULL as NULL_TERM
from corrie.engine.indexes.value_terms import plain_term, stored_term, text_in
from corrie.errors import BlobError, DataError, SchemaError
from corrie.schema.limits import MAX_STORED_DEPTH
from corrie.schema.schemas import targets
from corrie.schema.shapes import LogicalKind, key_fields


# The numbers are those of `path_graph.NodeKind`.
cdef enum:
    SCALAR, OBJECT_NODE, COLLECTION, UNION, DEAD_END

cdef enum:
    SELECTED = -1  # In place of a path's number, beside a node and an ordinal.
    MAX_REMEMBERED = 1 << 16

cdef int max_depth = MAX_STORED_DEPTH
cdef list ALL_NULL = [()]


def build_equal(Dataset data, type_name, int level, nodes, int path_count):
    def terms_of(matches):
        return {joined_term(terms_in(match, path_count)) for match in matches}

    return build(data, type_name, level, nodes, terms_of)


def build_ordered(Dataset data, type_name, int level, nodes):
    def terms_of(matches):
        return {term for match in matches for _, term in match if term >= FIRST_ORDERED}

    return build(data, type_name, level, nodes, terms_of)


def build_text(Dataset data, type_name, int level, nodes, bint folds, bint splits):
    def terms_of(matches):
        texts = [text_in(term) for match in matches for _, term in match]
        return {it for text in texts if text is not None for it in text_terms(text, folds, splits)}

    return build(data, type_name, level, nodes, terms_of)


def joined_term(terms):
    """One term for the values of all the paths. It is a digest, so long text costs no memory."""
    return xxh3_128_digest(b"".join([len(term).to_bytes(8) + term for term in terms]))


def logical_term(shape, value):
    """The term that `value` would have in a field of that `Logical` shape. Raises Refused."""
    fields = split(shape.kind, shape, value)[:len(key_fields(shape.kind))]
    return stored_term(shape.kind, list(fields))


def term_reader(Dataset data, nodes, int path_count):
    """A function from a record's ordinal to the paths' terms, for each combination of values."""
    cdef GraphWalk walk = GraphWalk(data, nodes)
    return lambda ordinal: [terms_in(match, path_count) for match in walk.matches(ordinal)]


def selected_in(Dataset data, nodes, records, sought, int path_count):
    """The node and ordinal of what is selected wherever a record has one of the sought terms."""
    cdef GraphWalk walk = GraphWalk(data, nodes)
    return sorted({
        found
        for ordinal in records
        for match in walk.matches(ordinal)
        if joined_term(terms_in(match, path_count)) in sought
        for path, found in match
        if path == SELECTED
    })


cdef object build(Dataset data, type_name, int level, nodes, terms_of):
    cdef GraphWalk walk = GraphWalk(data, nodes)
    cdef const Stack* stack = data.stacks + <int>data.layouts.by_name[type_name].number
    cdef const Span* span = span_at(stack, level)
    cdef TermList terms = TermList()
    cdef uint32_t row
    cdef bytes term
    for row in range(span.row_count):
        if is_current(stack, span, row):
            for term in terms_of(walk.matches(ordinal_at(span, row))):
                memcpy(extend(terms.text, len(term)), <const char*>term, len(term))
                terms.add(terms.text.size - len(term), row)
    return terms.finish()


cdef list terms_in(tuple match, int path_count):
    cdef list terms = [NULL_TERM] * path_count
    for path, term in match:
        if path != SELECTED:
            terms[path] = term
    return terms


@cython.final
cdef class Place:
    """A node, checked against one dataset's schemas."""

    cdef object node
    cdef int kind
    cdef int type_number
    cdef list edges   # each position, with the number of its node
    cdef list fields  # positions
    cdef JsonKeys json

    def __init__(self, Dataset data, node):
        self.node, self.kind = node, node.kind
        if node.kind in (NodeKind.SCALAR, NodeKind.DEAD_END):
            return
        type = data.layouts.by_name.get(node.type_name)
        if type is None or not fits(node, type):
            raise SchemaError(
                f"an index passes through {node.type_name}, which has changed or is not loaded"
            )
        fields = getattr(type.schema, "fields", ())
        self.type_number = type.number
        self.fields = [fields.index(field) for field in node.fields]
        self.edges = [(fields.index(it) if fields else it, to) for it, to, _ in node.edges]
        if node.logical is LogicalKind.JSON:
            self.json = JsonKeys(node.ends)


cdef bint fits(node, TypeLayout type) except -1:
    if node.kind is NodeKind.COLLECTION:
        members = () if type.layout.kind == OBJECT else targets(type.schema)
        return all([side < len(members) and members[side] == name for side, _, name in node.edges])
    fields = set(getattr(type.schema, "fields", ()))
    used = {*node.fields, *[field for field, _, _ in node.edges]}
    return used == fields if node.kind is NodeKind.UNION else used <= fields


@cython.final
cdef class GraphWalk:
    cdef Dataset data
    cdef list places
    cdef dict remembered  # Records share what they hold, so that is decoded once.

    def __init__(self, Dataset data, nodes):
        self.data, self.remembered = data, {}
        self.places = [Place(data, node) for node in nodes]

    def matches(self, ordinal):
        return self.of_row(0, ordinal, 0)

    cdef list visit(self, int number, object value, int depth):
        """`value` is what a field holds: a scalar, an ordinal or None."""
        cdef Place place = self.places[number]
        if place.kind == DEAD_END:
            return []
        if place.kind == SCALAR:
            return [ends_at(place, plain_term(value))]
        found = self.remembered.get((number, value))
        if found is None:
            if depth > max_depth:
                raise BlobError(f"records nest more than {max_depth} deep, or hold themselves")
            if len(self.remembered) >= MAX_REMEMBERED:
                self.remembered.clear()
            found = self.remembered[number, value] = self.of_row(number, value, depth + 1)
        return found

    cdef list of_row(self, int number, object ordinal, int depth):
        cdef Place place = self.places[number]
        cdef const Stack* stack = self.data.stacks + place.type_number
        cdef Row row = locate(stack, NULL_BITS if ordinal is None else ordinal)
        if place.kind == COLLECTION:
            return [] if row.packed == NULL else self.of_entries(place, row, depth)
        if place.kind == UNION:
            for position, to in place.edges:
                option = field_at(stack, row, position)
                if option is not None:
                    return self.visit(to, option, depth)
            return ALL_NULL
        cdef list found = ALL_NULL
        if row.packed != NULL:
            if place.node.ends:
                found = of_value(place, [field_at(stack, row, it) for it in place.fields])
            if place.node.is_selected:
                found = product(found, [((SELECTED, (number, ordinal)),)])
        for position, to in place.edges:
            found = product(found, self.visit(to, field_at(stack, row, position), depth))
        return found

    cdef list of_entries(self, Place place, Row row, int depth):
        cdef Range entries = entry_range(row)
        cdef uint64_t entry, key
        cdef set found = set()
        for entry in range(entries.start, entries.end):
            key = entry_key(row.packed, entry)
            if key != NULL_BITS:
                matches = ALL_NULL
                for side, to in place.edges:
                    ordinal = entry_value(row.packed, entry) if side else key
                    matches = product(matches, self.visit(to, ordinal, depth))
                found.update(matches)
        return list(found)


cdef inline object field_at(const Stack* stack, Row row, int position):
    if row.packed == NULL:
        return None
    return from_value(read_value(row, position), stack.layout.types[position])


cdef list of_value(Place place, list fields):
    if place.json is None:
        return [ends_at(place, stored_term(place.node.logical, fields))]
    try:
        value = None if fields[0] is None else json_value(fields[0])
    except ValueError as error:
        raise DataError(f"a stored {place.node.type_name} is not JSON: {error}") from None
    return place.json.matches(value)


cdef tuple ends_at(Place place, bytes term):
    return tuple([(path, term) for path, _ in place.node.ends])


cdef list product(list these, list those):
    if these is ALL_NULL or those is ALL_NULL:
        return those if these is ALL_NULL else these
    return [one + other for one in these for other in those]


@cython.final
cdef class JsonKeys:
    """The paths that reach one value in JSON: those that end there, and the rest by next key."""

    cdef list ends
    cdef dict inner

    def __init__(self, rests):
        self.ends = [path for path, names in rests if not names]
        by_key = {}
        for path, names in rests:
            if names:
                by_key.setdefault(names[0], []).append((path, names[1:]))
        self.inner = {key: JsonKeys(left) for key, left in by_key.items()}

    cdef list matches(self, object value):
        if type(value) is list:
            return [*{match for element in value for match in self.matches(element)}]
        if value is None:
            return ALL_NULL
        cdef list found = ALL_NULL
        if self.ends:
            # Like a map, an object by itself stands for its keys.
            terms = map(plain_term, value) if type(value) is dict else [plain_term(value)]
            found = [tuple([(path, term) for path in self.ends]) for term in terms]
        if type(value) is dict:
            for key, inner in self.inner.items():
                found = product(found, (<JsonKeys>inner).matches(value.get(key)))
        return found
