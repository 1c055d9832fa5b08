"""What a record is called, and where its page is."""

from __future__ import annotations

from typing import Any

from corrie.engine.tables.table import Table
from corrie.engine.views.records import Record, key_of, shape_of_view
from corrie.tools.explorer.members import fields_of, style_of
from corrie.tools.explorer.request import PageRequest, link
from corrie.tools.explorer.texts import value_text
from corrie.tools.keys import key_texts

_CAPTION_FIELDS = ("name", "title", "label")


def label(record: Any) -> str:
    """Its key, or else the name of its type."""
    if not isinstance(record, Record):
        return "record"
    shape = shape_of_view(record)
    if not shape.key:
        return str(shape.name)
    in_key = {path.partition(".")[0] for path in shape.key}
    is_float32 = any(style_of(it.shape).is_float32 for it in shape.members if it.name in in_key)
    return ", ".join(value_text(it, is_float32=is_float32) for it in _key_values(record))


def caption(record: Any) -> str:
    """The name that a record gives itself, if that is not its key."""
    if not isinstance(record, Record):
        return ""
    fields = fields_of(record, shape_of_view(record))
    names = [it.value for name, it in fields.items() if name.lower() in _CAPTION_FIELDS]
    if not names or not isinstance(names[0], str):
        return ""
    return "" if shape_of_view(record).key and names[0] in _key_values(record) else names[0]


def address_key(record: Any) -> list[str] | None:
    """None unless the record has a key that can be written in an address."""
    if not isinstance(record, Record) or not shape_of_view(record).key:
        return None
    if any(it is None for it in _key_values(record)):
        return None
    texts = key_texts(key_of(record))
    return texts if all(it == it.encode(errors="replace").decode() for it in texts) else None


def record_link(record: Any, version: int | None, page: str = "record") -> str | None:
    key = address_key(record)
    return link(page, type=shape_of_view(record).name, key=key, v=version) if key else None


def row_link(request: PageRequest, table: Table[Any], ordinal: int, record: Any) -> str:
    """By key if it can be. A link by ordinal names the version, since ordinals are reused."""
    by_key = record_link(record, request.version)
    return by_key or link(
        "record", type=table.schema.name, ordinal=ordinal, v=request.state.version
    )


def _key_values(record: Record) -> tuple[Any, ...]:
    key = key_of(record)
    return key if isinstance(key, tuple) else (key,)
