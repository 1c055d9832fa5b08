"""A key as Python writes it, and as stored values. A key of several parts is a tuple."""

cimport cython

from corrie.engine.base.logical cimport join, split
from corrie.engine.base.values cimport Value, from_value, null_value, to_value
from corrie.engine.indexes.paths cimport MAX_PATHS, Path, Paths, follow
from corrie.engine.storage.block cimport Row
from corrie.engine.storage.layout cimport Layouts
from corrie.engine.storage.stack cimport Stack

from corrie.engine.base.refusal import Refused
from corrie.schema.paths import key_parts
from corrie.schema.shapes import Logical, LogicalKind, Scalar, is_kind

# By `FieldType`.
SCALAR_CLASS_NAMES = ("int", "int", "float", "float", "bool", "int", "str", "bytes")
LOGICAL_CLASS_NAMES = {
    LogicalKind.DATETIME: "datetime",
    LogicalKind.DURATION: "timedelta",
    LogicalKind.DECIMAL: "Decimal",
    LogicalKind.DATE: "date",
    LogicalKind.UUID: "UUID",
    LogicalKind.ENUM: "str",
    LogicalKind.JAVA_INSTANT: "datetime",
    LogicalKind.JAVA_DATE: "datetime",
    LogicalKind.TIME: "time",
    LogicalKind.JSON: "JSON",
    LogicalKind.WIDE_INTEGER: "int",
    LogicalKind.TEXT: "str",
}


@cython.final
cdef class KeyCodec:
    def __init__(self, Layouts layouts, parts):
        """`parts` are `schema.paths.KeyPart`s."""
        self.parts = tuple(parts)
        self.paths = Paths(layouts, [path for part in parts for path in part.paths])
        self.whole = Paths(layouts, [path for part in parts for path in whole_paths(part)])
        self.logicals = [part.shape if isinstance(part.shape, Logical) else None for part in parts]
        self.is_plain = self.logicals == [None]

    @staticmethod
    def of(Layouts layouts, shape):
        """For the primary key of a `Struct`."""
        codec = layouts.compiled.get((KeyCodec, shape.name, shape.model))
        if codec is None:
            codec = KeyCodec(layouts, key_parts(layouts.schemas, shape))
            layouts.compiled[KeyCodec, shape.name, shape.model] = codec
        return codec

    def describe(self):
        """The key's Python type: "int", or "(str, date)"."""
        names = [type_name(part.shape) for part in self.parts]
        return names[0] if len(names) == 1 else f"({', '.join(names)})"

    def check(self, key):
        """Raises Refused if no record could have the key."""
        cdef Value[MAX_PATHS] values
        self.encode(key, values)

    cdef object encode(self, object key, Value* values):
        """Returns what owns the values' bytes. Raises Refused if no record could have the key."""
        if self.is_plain and key is not None:
            return to_value(key, self.paths.paths[0].field_type, values)
        if len(self.parts) == 1:
            key = (key,)
        elif not isinstance(key, tuple) or len(key) != len(self.parts):
            raise Refused.wrong_type(key, self.describe())
        owners = []
        cdef int at = 0
        for part, logical, given in zip(self.parts, self.logicals, key):
            if logical is None or given is None:
                fields = (given,) * len(part.paths)
            else:
                fields = split(logical.kind, logical, given)[:len(part.paths)]
            for field in fields:
                values[at] = null_value()
                if field is not None:
                    owners.append(to_value(field, self.paths.paths[at].field_type, values + at))
                at += 1
        return owners

    cdef object read(self, const Stack* stacks, Row row):
        cdef const Path* path = self.whole.paths
        if self.is_plain:
            return from_value(follow(stacks, row, path), path.field_type)
        key = []
        for part, logical in zip(self.parts, self.logicals):
            fields = []
            for _ in whole_paths(part):
                fields.append(from_value(follow(stacks, row, path), path.field_type))
                path += 1
            is_plain = logical is None or fields[0] is None
            key.append(fields[0] if is_plain else join(logical.kind, logical, tuple(fields)))
        return key[0] if len(key) == 1 else tuple(key)


cdef tuple whole_paths(part):
    """A datetime's offset is no part of its key, but it is of the value that Python sees."""
    if is_kind(part.shape, LogicalKind.DATETIME, LogicalKind.TIME):
        *steps, (type_name, _) = part.paths[0]
        return (*part.paths, (*steps, (type_name, 1)))
    return part.paths


cdef str type_name(shape):
    if isinstance(shape, Logical):
        cls = shape.enum or shape.cls
        return cls.__name__ if cls else LOGICAL_CLASS_NAMES[shape.kind]
    return SCALAR_CLASS_NAMES[shape.type] if isinstance(shape, Scalar) else "int"
