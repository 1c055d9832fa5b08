"""A large, changing dataset in the memory of every process that needs it."""

from importlib import import_module
from typing import TYPE_CHECKING

from corrie.consumer import ByPrefix, ByRange, Consumer, WaitTimeout
from corrie.engine.state import Changes, Diff, State
from corrie.engine.tables.live import LiveTable
from corrie.engine.tables.table import Table
from corrie.engine.views.plain import to_dict, to_json, to_object
from corrie.errors import (
    BlobError,
    CorrieError,
    DataError,
    FieldError,
    NotFoundError,
    SchemaError,
    StoreError,
    UsageError,
)
from corrie.metrics import Metrics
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
from corrie.store.errors import AnnounceError, FencedError, LockedError, VersionError

__all__ = [
    "AnnounceError",
    "BlobError",
    "ByPrefix",
    "ByRange",
    "Changes",
    "Consumer",
    "CorrieError",
    "Cycle",
    "DataError",
    "Diff",
    "FencedError",
    "FieldError",
    "FieldName",
    "Float32",
    "HashKey",
    "Inline",
    "Int32",
    "LiveTable",
    "LockedError",
    "Metrics",
    "NotFoundError",
    "Producer",
    "Query",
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
    "VersionError",
    "WaitTimeout",
    "clean",
    "copy",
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

# Looking up keys needs none of these, so each is imported when it is first named.
if TYPE_CHECKING:
    from corrie import validators
    from corrie.engine.queries.query import Query
    from corrie.producer import Cycle, Producer, Update, ValidationError
    from corrie.store.admin.mirror import copy
    from corrie.store.admin.pinning import pin, unpin
    from corrie.store.admin.retention import clean
    from corrie.store.admin.verification import verify
    from corrie.store.read.versions import log
else:
    _LATE_MODULES = ("producer", "validators")
    _LATE_NAMES = {
        **dict.fromkeys(("Cycle", "Producer", "Update", "ValidationError"), "producer"),
        "Query": "engine.queries.query",
        "clean": "store.admin.retention",
        "copy": "store.admin.mirror",
        "log": "store.read.versions",
        "pin": "store.admin.pinning",
        "unpin": "store.admin.pinning",
        "verify": "store.admin.verification",
    }

    def __getattr__(name):
        if name in _LATE_MODULES:
            return import_module(f"corrie.{name}")
        if name not in _LATE_NAMES:
            raise AttributeError(f"module 'corrie' has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"corrie.{_LATE_NAMES[name]}"), name)
        return value

    def __dir__():
        return sorted({*globals(), *_LATE_MODULES, *_LATE_NAMES})
