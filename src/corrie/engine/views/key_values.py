"""What a record means where a value is expected."""

from __future__ import annotations

from operator import attrgetter
from typing import Any

from corrie.engine.views.records import Record, key_of, shape_of_view
from corrie.schema.markers import declaration_of


def key_if_record(value: Any) -> Any:
    """A path that ends at a keyed record means its key, so such a record stands for its key too."""
    if type(value) in (str, int):
        return value
    if isinstance(value, Record):
        return key_of(value) if shape_of_view(value).key else value
    paths = declaration_of(type(value)).key
    return attrgetter(*paths)(value) if paths else value
