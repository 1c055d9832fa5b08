"""A large, changing dataset in the memory of every process that needs it."""

from corrie.schema.markers import (
    FieldName,
    Float32,
    HashKey,
    Inline,
    Int32,
    Transient,
    TypeName,
    Vector,
    record,
)

__all__ = [
    "FieldName",
    "Float32",
    "HashKey",
    "Inline",
    "Int32",
    "Transient",
    "TypeName",
    "Vector",
    "record",
]
