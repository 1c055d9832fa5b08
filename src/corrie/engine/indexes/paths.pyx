"""Paths from a record to its values, compiled for the loops that read keys."""

cimport cython

from corrie.engine.base.memory cimport Buffer
from corrie.engine.base.values cimport REFERENCE
from corrie.engine.storage.layout cimport OBJECT, Layouts, TypeLayout

from corrie.errors import SchemaError
from corrie.schema.paths import key_path


@cython.final
cdef class Paths:
    def __init__(self, Layouts layouts, paths):
        """Each path is a sequence of `schema.paths.Step`."""
        if len(paths) > MAX_PATHS:
            raise SchemaError(f"a key of {paths[0][0][0]} has more than {MAX_PATHS} paths")
        self.count = len(paths)
        self.steps = Buffer(sum(map(len, paths)) * sizeof(Step))
        cdef Step* step = <Step*>self.steps.data
        cdef TypeLayout type
        cdef int i, position
        for i, path in enumerate(paths):
            self.paths[i] = Path(step, len(path), REFERENCE)
            for name, position in path:
                type = layouts.by_name[name]
                step[0] = Step(position, type.layout.targets[position])
                step += 1
                self.paths[i].field_type = (
                    type.layout.types[position] if type.layout.kind == OBJECT else REFERENCE
                )

    @staticmethod
    def of_key(Layouts layouts, type_name, key):
        """A primary key's or hash key's paths, given as the schema writes them."""
        paths = layouts.compiled.get((Paths, type_name, key))
        if paths is None:
            steps = [key_path(layouts.schemas, type_name, path) for path in key]
            paths = layouts.compiled[Paths, type_name, key] = Paths(layouts, steps)
        return paths
