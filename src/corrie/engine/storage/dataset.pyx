"""A dataset: the records of one state, with nothing of its version, tables or classes.

Every view holds one, so it refers to nothing that could refer back. Its memory is then freed the
moment the last holder lets go, without waiting for the garbage collector.
"""

cimport cython

from corrie.engine.base.memory cimport Buffer
from corrie.engine.base.values cimport Value, from_value
from corrie.engine.storage.block cimport Row, read_value, unpack_members
from corrie.engine.storage.layout cimport MAP, OBJECT, Layouts
from corrie.engine.storage.stack cimport Stack, TypeStack, locate

from corrie.engine.storage import ordinals
from corrie.engine.storage.index_parts import Indexes


@cython.final
@cython.no_gc
cdef class Dataset:
    def __init__(self, Layouts layouts, stacks, indexes=None):
        """`stacks` maps type names to their `TypeStack`. A type that it leaves out is empty."""
        self.layouts = layouts
        self.indexes = Indexes() if indexes is None else indexes
        self.by_name = {
            name: stacks[name] if name in stacks else TypeStack.empty(type)
            for name, type in layouts.by_name.items()
        }
        # A blank stack comes first, so that following a reference to UNLOADED finds nothing.
        self.copies = Buffer((len(self.by_name) + 1) * sizeof(Stack))
        cdef Stack* copies = <Stack*>self.copies.data + 1
        cdef TypeStack stack
        for stack in self.by_name.values():
            copies[stack.type.number] = stack.stack
        self.stacks = copies

    def replace(self, stacks):
        """A later dataset, in which some types have new stacks. It inherits the indexes."""
        stacks = self.by_name | stacks
        return Dataset(self.layouts, stacks, self.indexes.inherited_by(stacks))

    def seen_as(self, Layouts layouts):
        """The same records under other schemas, by name, with nothing copied."""
        stacks = {}
        for name, type in layouts.by_name.items():
            stack = self.by_name.get(name)
            if stack is not None:
                segments = [segment.seen_as(type) for segment in stack.segments]
                stacks[name] = TypeStack(type, segments, stack.count, stack)
        return Dataset(layouts, stacks)

    def dump(self, name):
        """A type's records as they are stored, by ordinal, with ordinals for references."""
        cdef TypeStack stack = self.by_name[name]
        return {
            ordinal: raw_record(stack, locate(&stack.stack, ordinal))
            for ordinal in ordinals.listed(stack.ordinals())
        }


cdef object raw_record(TypeStack stack, Row row):
    if row.packed.kind == OBJECT:
        return {
            field.name: from_value(read_value(row, i), field.type)
            for i, field in enumerate(stack.type.schema.fields)
        }
    cdef Buffer scratch = Buffer()
    cdef Value run
    unpack_members(row, &run, scratch)
    scratch.size = run.bits
    members = ordinals.listed(scratch)
    if row.packed.kind == MAP:
        return [members[i:i + 2] for i in range(0, len(members), 2)]
    return members
