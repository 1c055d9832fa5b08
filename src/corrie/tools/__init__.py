"""Inspecting a dataset, and deriving new datasets from it."""

from corrie.engine.tables.field_changes import ABSENT, FieldChange
from corrie.tools.codegen import python_source
from corrie.tools.comparing import RecordChange, TypeChange, compare, type_changes
from corrie.tools.histories import Revision, history
from corrie.tools.querying import sql
from corrie.tools.transforms import combine, filter, split
from corrie.tools.versions import find_version

__all__ = [
    "ABSENT",
    "FieldChange",
    "RecordChange",
    "Revision",
    "TypeChange",
    "combine",
    "compare",
    "filter",
    "find_version",
    "history",
    "python_source",
    "split",
    "sql",
    "type_changes",
]
