"""Values as trees of text and links, which the templates draw without knowing any type."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from corrie.engine.tables.field_changes import ABSENT
from corrie.engine.views.records import Record, field_values, key_of, shape_of_view
from corrie.tools.explorer.request import link
from corrie.tools.keys import key_texts

_MAX_MEMBERS = {True: 3, False: 200}
_MAX_CHARACTERS = {True: 80, False: 10_000}
_MAX_DEPTH = {True: 2, False: 8}
_MAX_CELLS = 2_000
"""For one value. Records share what they hold, so a small tree can unfold into a huge one."""

Trail = tuple[int, ...]
"""The way to a nested value: at each level, the position of a field or member."""


@dataclass(frozen=True)
class Cell:
    kind: str
    text: str = ""
    href: str | None = None
    members: list[tuple[str, Cell]] = field(default_factory=list)
    more: int = 0
    more_href: str | None = None


def cell(
    value: Any,
    version: object = None,
    is_brief: bool = False,
    link_to: Callable[[Trail], str] | None = None,
) -> Cell:
    """A brief cell fits on a line of a table. A keyed record is a link to its own page.

    `link_to` gives the page of a nested value, for one that is not shown whole.
    """
    room = _MAX_CELLS

    def draw(value: Any, trail: Trail) -> Cell:
        nonlocal room
        room -= 1
        if value is None or value is ABSENT:
            return Cell("null", "null" if value is None else "absent")
        if isinstance(value, Record) and (href := record_link(value, version)):
            return Cell("link", label(value), href)
        if (found := members_of(value)) is None:
            kind = "number" if isinstance(value, int | float) else "text"
            return Cell(kind, _text(value, is_brief))
        kind, count, pairs = found
        most = _MAX_MEMBERS[is_brief] if len(trail) < _MAX_DEPTH[is_brief] else 0
        members = [
            (name, draw(member, (*trail, position)))
            for position, (name, member) in enumerate(islice(pairs, most))
            if room > 0
        ]
        more = count - len(members)
        href = link_to(trail) if more and link_to else None
        return Cell(kind, members=members, more=more, more_href=href)

    return draw(value, ())


def members_of(value: Any) -> tuple[str, int, Iterator[tuple[str, Any]]] | None:
    """The kind of its cell, the number of its members, and each with its name, if it has any."""
    if isinstance(value, Record):
        tag = shape_of_view(value).tag
        fields = dict([tag] if tag else []) | field_values(value)
        return "fields", len(fields), iter(fields.items())
    if isinstance(value, Mapping):
        return "fields", len(value), ((_text(key, True), it) for key, it in value.items())
    if isinstance(value, Sequence | Set) and not isinstance(value, str | bytes):
        return "list", len(value), (("", member) for member in value)
    return None


def beside(value: Any, other: Any) -> Any:
    """Text is quoted where it would look like the other side of a change, as "5" does beside 5."""
    is_alike = isinstance(value, str) and isinstance(other, int | float)
    return json.dumps(value, ensure_ascii=False) if is_alike else value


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
    try:
        text = str(value).lower() if isinstance(value, bool) else str(value)
    except RecursionError:  # A map's key may be a tree that is deeper than `repr` can go.
        text = f"{type(value).__name__}(…)"
    if isinstance(value, bytes):
        text = f"{len(value):,} bytes: {value[:most].hex(' ')}"
    return text if len(text) <= most else text[: most - 1] + "…"
