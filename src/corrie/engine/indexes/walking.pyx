"""Walking several paths from a record at once, through references, lists, sets and maps.

A walk visits every combination of values. Paths that pass through the same collection stay on the
same member, so `cast.name` and `cast.id` always come from one actor. A walk holds its own position,
so it serves one thread.
"""

cimport cython
from libc.stdint cimport uint32_t, uint64_t

from corrie.engine.base.memory cimport Buffer
from corrie.engine.base.slots cimport NOTHING
from corrie.engine.base.values cimport NULL_BITS, Value, null_value
from corrie.engine.indexes.paths cimport MAX_PATHS
from corrie.engine.storage.block cimport Range, Row, entry_key, entry_range, entry_value, read_value
from corrie.engine.storage.dataset cimport Dataset
from corrie.engine.storage.layout cimport OBJECT, TypeLayout
from corrie.engine.storage.stack cimport locate

from corrie.errors import SchemaError


cdef enum:
    FOLLOW = 0      # a reference in a field
    EACH_ENTRY = 1
    OPEN_ENTRY = 2  # to its key or value


@cython.final
cdef class Walk:
    def __init__(self, Dataset data, type_name, paths, select=()):
        """A path is of steps: a type's name, and its `Field` or the side of an entry."""
        cdef int number = data.layouts.by_name[type_name].number
        self.data, self.stack = data, data.stacks + number
        plan = data.layouts.compiled.get((Walk, paths, select))
        if plan is None:
            plan = data.layouts.compiled[Walk, paths, select] = make_plan(data, paths, select)
        moves, leaves, self.selected = plan
        self.buffer = Buffer.copy_of(moves)
        self.moves, self.move_count = <Move*>self.buffer.data, self.buffer.size // sizeof(Move)
        self.count = len(leaves)
        for i, (source, position, field_type) in enumerate(leaves):
            self.leaves[i], self.types[i] = Leaf(source, position), field_type

    cdef int run(self, Row row, uint32_t ordinal, Visit visit, void* context) except -1 nogil:
        self.moves[0].row, self.moves[0].number = row, ordinal
        return advance(self, 1, visit, context)


cdef int advance(Walk walk, int index, Visit visit, void* context) except -1 nogil:
    cdef Move* move = walk.moves + index
    cdef const Move* source
    while index < walk.move_count and move.kind != EACH_ENTRY:
        source = walk.moves + move.source
        if source.row.packed == NULL:
            move.number = NULL_BITS
        elif move.kind == FOLLOW:
            move.number = read_value(source.row, move.position).bits
        elif move.position:
            move.number = entry_value(source.row.packed, source.number)
        else:
            move.number = entry_key(source.row.packed, source.number)
        move.row = locate(walk.data.stacks + move.target, move.number)
        index += 1
        move += 1
    if index == walk.move_count:
        return arrive(walk, visit, context)
    move.row = walk.moves[move.source].row
    cdef Range entries = Range(0, 0) if move.row.packed == NULL else entry_range(move.row)
    cdef uint64_t entry
    for entry in range(entries.start, entries.end):
        if entry_key(move.row.packed, entry) != NULL_BITS:
            move.number = entry
            advance(walk, index + 1, visit, context)
    return 0


cdef inline int arrive(Walk walk, Visit visit, void* context) except -1 nogil:
    cdef Value[MAX_PATHS] values
    cdef Row row
    cdef int i
    for i in range(walk.count):
        row = walk.moves[walk.leaves[i].source].row
        values[i] = null_value() if row.packed == NULL else read_value(row, walk.leaves[i].position)
    cdef const Move* selected = walk.moves + walk.selected
    return visit(context, values, NOTHING if selected.row.packed == NULL else selected.number)


cdef tuple make_plan(Dataset data, paths, select):
    if len(paths) > MAX_PATHS:
        raise SchemaError(f"an index has more than {MAX_PATHS} paths")
    # Paths that begin alike share their moves.
    numbers = {None: 0}
    leaves = []
    for path in (*paths, select):
        require_joined(data, path)
    for path in paths:
        type, position = resolve(data, path[len(path) - 1])
        field_type = type.schema.fields[position].type
        leaves.append((plan_moves(data, path[:len(path) - 1], numbers), position, field_type))
    selected = plan_moves(data, select, numbers)
    cdef Buffer moves = Buffer(len(numbers) * sizeof(Move))
    cdef Move* move
    for description, number in numbers.items():
        move = <Move*>moves.data + <int>number
        move.source, move.kind, move.position, move.target = description or (0, 0, 0, 0)
    return moves, leaves, selected


cdef int plan_moves(Dataset data, steps, dict numbers) except -1:
    cdef TypeLayout type
    cdef int kind, position, source = 0
    for step in steps:
        type, position = resolve(data, step)
        kind = FOLLOW if type.layout.kind == OBJECT else OPEN_ENTRY
        if kind == OPEN_ENTRY:
            source = numbers.setdefault((source, EACH_ENTRY, 0, 0), len(numbers))
        move = source, kind, position, type.layout.targets[position]
        source = numbers.setdefault(move, len(numbers))
    return source


cdef int require_joined(Dataset data, steps) except -1:
    """A collection can keep its name while its members change their type."""
    cdef TypeLayout type, following
    for step, next_step in zip(steps, steps[1:]):
        type, position = resolve(data, step)
        following, _ = resolve(data, next_step)
        if type.layout.targets[position] != following.number:
            raise SchemaError(f"an index passes through {type.schema.name}, which has changed")
    return 0


cdef tuple resolve(Dataset data, step):
    type_name, field = step
    type = data.layouts.by_name.get(type_name)
    if type is not None:
        if not hasattr(type.schema, "fields"):
            if isinstance(field, int) and field < (<TypeLayout>type).layout.arity:
                return type, field
        elif field in type.schema.fields:
            return type, type.schema.fields.index(field)
    raise SchemaError(f"an index passes through {type_name}, which has changed or is not loaded")
