"""Values as trees of text and links, which the templates draw without knowing any type."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

from corrie.engine.tables.field_changes import ABSENT
from corrie.engine.views.records import Record, shape_of_view
from corrie.schema.shapes import contains_itself
from corrie.tools.explorer.members import Trail, Value, members_of
from corrie.tools.explorer.naming import caption, label, record_link
from corrie.tools.explorer.texts import Piece, changed_part, pieces_of, value_text


class Limits(NamedTuple):
    members: int
    characters: int
    depth: int


FULL = Limits(members=200, characters=10_000, depth=8)
BRIEF = Limits(members=3, characters=80, depth=2)
"""It fits on a line of a table."""

_MAX_CELLS = 2_000
"""For one value. Records share what they hold, so a small tree can unfold into a huge one."""
_OPEN_LEVELS = 5
_CONTEXT_CHARACTERS = 200
_is_tree_node = lru_cache(maxsize=256)(contains_itself)


@dataclass(frozen=True)
class Cell:
    kind: str
    pieces: list[Piece] = field(default_factory=list)
    href: str | None = None
    caption: str = ""
    members: list[tuple[list[Piece] | None, Cell]] = field(default_factory=list)
    more: int = 0
    """Members or characters that were left out."""
    more_href: str | None = None
    is_tree: bool = False
    is_open: bool = False


def cell(
    held: Value,
    version: int | None,
    limits: Limits = FULL,
    link_to: Callable[[Trail], str] | None = None,
    beside: Any = None,
) -> Cell:
    """`link_to` gives the page of a nested value, for one that is not shown whole.

    Text has the part marked that differs from the text `beside` it.
    """
    room = _MAX_CELLS

    def draw(held: Value, trail: Trail) -> Cell:
        nonlocal room
        room -= 1
        drawn = content(held, trail)
        return replace(drawn, more_href=link_to(trail)) if drawn.more and link_to else drawn

    def content(held: Value, trail: Trail) -> Cell:
        value, node = held.value, Cell("fields")
        if isinstance(value, Record):
            node = record_cell(value, record_link(value, version))
            if node.href and (limits is BRIEF or not _is_tree_node(shape_of_view(value))):
                return node
        if (found := members_of(held)) is None:
            return _single(held, limits.characters, None if trail else beside)
        most = limits.members if len(trail) < limits.depth else 0
        members = [
            (None if name is None else pieces_of(name), draw(member, (*trail, position)))
            for position, (name, member) in enumerate(islice(found.named, most))
            if room > 0
        ]
        is_flat = found.kind == "list" and not any(it.is_tree or it.members for _, it in members)
        return replace(
            node,
            kind=found.kind,
            members=members,
            more=found.total - len(members),
            is_tree=limits is FULL and bool(members) and not is_flat,
            is_open=len(trail) < _OPEN_LEVELS,
        )

    return draw(held, ())


def record_cell(record: Any, href: str | None) -> Cell:
    return Cell("record", pieces_of(_brief(label(record))), href, _brief(caption(record)))


def _single(held: Value, most: int, beside: Any) -> Cell:
    value, style = held
    if value is None or value is ABSENT:
        return Cell("null", [Piece("null" if value is None else "absent")])
    text, start, changed = value_text(value, is_float32=style.is_float32), 0, range(0)
    if isinstance(value, str) and isinstance(beside, str):
        changed = changed_part(value, beside)
        start = changed.start - _CONTEXT_CHARACTERS if changed.start > most // 2 else 0
        changed = range(changed.start - start, changed.stop - start)
    shown = text[start : start + most]
    pieces = [Piece("…")] * bool(start) + pieces_of(shown, changed)
    if start + most < len(text):
        pieces.append(Piece("…"))
    kind = "number" if isinstance(value, int | float) else "text"
    if isinstance(value, str) and (style.is_mixed or not value or isinstance(beside, int | float)):
        kind = "quoted"
    return Cell(kind, pieces, more=0 if most == BRIEF.characters else len(text) - len(shown))


def _brief(text: str) -> str:
    return text if len(text) <= BRIEF.characters else text[: BRIEF.characters - 1] + "…"
