"""A large, changing dataset in the memory of every process that needs it."""

from corrie import validators
from corrie.engine.plain import to_dict, to_json, to_object
from corrie.engine.state import State
from corrie.engine.table import Table
from corrie.errors import BlobError, CorrieError, DataError, SchemaError, StoreError, UsageError
from corrie.producer import Cycle, Producer, Update, ValidationError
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
from corrie.store.errors import AnnounceError, FencedError, LockedError
from corrie.store.pinning import pin, unpin
from corrie.store.retention import clean
from corrie.store.verification import verify
from corrie.store.versions import log

__all__ = [
    "AnnounceError",
    "BlobError",
    "CorrieError",
    "Cycle",
    "DataError",
    "FencedError",
    "FieldName",
    "Float32",
    "HashKey",
    "Inline",
    "Int32",
    "LockedError",
    "Producer",
    "SchemaError",
    "State",
    "StoreError",
    "Table",
    "Transient",
    "TypeName",
    "Update",
    "UsageError",
    "ValidationError",
    "Vector",
    "clean",
    "log",
    "pin",
    "record",
    "to_dict",
    "to_json",
    "to_object",
    "unpin",
    "validators",
    "verify",
]
