"""Values as trees of text and links, which the templates draw without knowing any type."""

from __future__ import annotations

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from corrie.engine.views.records import Record, field_values, key_of, shape_of_view
from corrie.tools.comparing import ABSENT
from corrie.tools.explorer.request import link
from corrie.tools.keys import key_texts

_MAX_MEMBERS = {True: 3, False: 200}
_MAX_CHARACTERS = {True: 80, False: 10_000}
_MAX_DEPTH = 8


@dataclass(frozen=True)
class Cell:
    kind: str
    text: str = ""
    href: str | None = None
    members: list[tuple[str, Cell]] = field(default_factory=list)
    more: int = 0


def cell(value: Any, version: object = None, is_brief: bool = False, depth: int = 0) -> Cell:
    """A brief cell fits on a line of a table. A keyed record is a link to its own page."""
    if value is None or value is ABSENT:
        return Cell("null", "null" if value is None else "absent")
    pairs: Any
    if isinstance(value, Record):
        if href := record_link(value, version):
            return Cell("link", label(value), href)
        pairs, count, kind = field_values(value).items(), len(field_values(value)), "fields"
    elif isinstance(value, Mapping):
        pairs, count, kind = ((_text(k, True), v) for k, v in value.items()), len(value), "fields"
    elif isinstance(value, Sequence | Set) and not isinstance(value, str | bytes):
        pairs, count, kind = (("", member) for member in value), len(value), "list"
    else:
        return Cell("number" if isinstance(value, int | float) else "text", _text(value, is_brief))
    most = _MAX_MEMBERS[is_brief] if depth < (2 if is_brief else _MAX_DEPTH) else 0
    members = [(name, cell(v, version, is_brief, depth + 1)) for name, v in islice(pairs, most)]
    return Cell(kind, members=members, more=count - len(members))


def record_link(record: Any, version: object, page: str = "record") -> str | None:
    """None unless the record has a key that can be written as text."""
    shape = shape_of_view(record)
    if not shape.key:
        return None
    key = key_of(record)
    if any(part is None for part in (key if isinstance(key, tuple) else [key])):
        return None
    texts = key_texts(key)
    is_whole = all(text == text.encode(errors="replace").decode() for text in texts)
    return link(page, type=shape.name, key=texts, v=version) if is_whole else None


def label(record: Any) -> str:
    """A record's first text field, which is usually its name, or else its key."""
    shape = shape_of_view(record)
    key = ", ".join(key_texts(key_of(record))) if shape.key else ""
    texts = (v for name, v in field_values(record).items() if name not in shape.key)
    return _text(next((v for v in texts if isinstance(v, str) and v), key or shape.name), True)


def _text(value: object, is_brief: bool) -> str:
    most = _MAX_CHARACTERS[is_brief]
    text = str(value).lower() if isinstance(value, bool) else str(value)
    if isinstance(value, bytes):
        text = f"{len(value):,} bytes: {value[:most].hex(' ')}"
    return text if len(text) <= most else text[: most - 1] + "…"
