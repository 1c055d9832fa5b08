"""Schemas in the form that C loops read. Types are numbered, in order of name."""

cimport cython

from corrie.engine.base.memory cimport Buffer

from types import MappingProxyType

from corrie.schema.schemas import ListSchema, ObjectSchema, SetSchema, targets

ORDINAL_LIMIT = MAX_ORDINALS


@cython.final
cdef class TypeLayout:
    def __init__(self, schema, numbers=None):
        """`numbers` gives the number of each loaded type, by name."""
        numbers = numbers or {}
        self.schema = schema
        self.number = numbers.get(schema.name, UNLOADED)
        if isinstance(schema, ObjectSchema):
            self.layout.kind, self.layout.value_count = OBJECT, len(schema.fields)
            types = [field.type for field in schema.fields]
            names = [field.target for field in schema.fields]
        else:
            self.layout.kind = {ListSchema: LIST, SetSchema: SET}.get(type(schema), MAP)
            self.layout.value_count = 1
            types, names = [], targets(schema)
        self.layout.arity = 2 if self.layout.kind == MAP else 1
        entries = types + [numbers.get(name, UNLOADED) for name in names]
        self.numbers = Buffer(sizeof(int) * len(entries))
        cdef int* out = <int*>self.numbers.data
        for i, entry in enumerate(entries):
            out[i] = entry
        self.layout.types, self.layout.targets = out, out + len(types)


@cython.final
cdef class Layouts:
    """All of a dataset's types. Its states share one for as long as the schemas stay the same."""

    def __init__(self, schemas):
        numbers = {name: number for number, name in enumerate(sorted(schemas))}
        self.schemas = MappingProxyType({name: schemas[name] for name in numbers})
        self.by_name = {name: TypeLayout(schemas[name], numbers) for name in numbers}
        # Whatever else is worked out from the schemas alone, such as readers, is kept here.
        self.compiled = {}
