from collections.abc import Hashable, Mapping
from typing import Any, final

from corrie.schema.schemas import Schema, Schemas

ORDINAL_LIMIT: int

@final
class TypeLayout:
    schema: Schema
    number: int
    def __init__(self, schema: Schema, numbers: Mapping[str, int] | None = None) -> None: ...

@final
class Layouts:
    schemas: Schemas
    by_name: dict[str, TypeLayout]
    compiled: dict[Hashable, Any]
    def __init__(self, schemas: Schemas) -> None: ...
