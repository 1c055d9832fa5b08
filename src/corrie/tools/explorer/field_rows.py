"""A record's changed fields, side by side."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from corrie.engine.tables.field_changes import FieldChange
from corrie.schema.shapes import Struct, shapes_within
from corrie.stream.saving.tables import SKETCH_FIELD
from corrie.tools.explorer.cells import FULL, Cell, cell
from corrie.tools.explorer.members import Style, Trail, Value, style_of
from corrie.tools.explorer.nested import trail_text
from corrie.tools.explorer.request import link
from corrie.tools.explorer.texts import Piece

FIELDS_SHOWN = 100
_LAST_SUBSCRIPTS = re.compile(r"(\[[^][]*\])+\Z")
_UNREAD = Cell("null", [Piece("not shown")])


class FieldRows(NamedTuple):
    rows: list[tuple[str, Cell, Cell]]
    more: int
    href: str
    """Of the page that has them all."""


def field_rows(
    changes: Sequence[FieldChange], shape: Struct, address: Mapping[str, Any], start: int = 0
) -> FieldRows:
    """`address` is the query of the record's page of changes."""

    def link_to(*trails: Trail) -> str:
        return link("change", **address, at=trail_text(*trails))

    rows = []
    for at, change in enumerate(changes[start : start + FIELDS_SHOWN], start):
        if SKETCH_FIELD.fullmatch(change.path) and isinstance(change.new, bytes):
            rows.append((change.path, _UNREAD, _UNREAD))
            continue
        old, new = sides_of(change, shape)
        before = cell(old, address["from"], FULL, partial(link_to, (at, 0)), beside=new.value)
        after = cell(new, address["to"], FULL, partial(link_to, (at, 1)), beside=old.value)
        rows.append((change.path, before, after))
    return FieldRows(rows, len(changes) - start - len(rows), link_to())


def sides_of(change: FieldChange, shape: Struct) -> tuple[Value, Value]:
    style = Style(is_float32=_is_float32(change, shape))
    return Value(change.old, style), Value(change.new, style)


def _is_float32(change: FieldChange, shape: Struct) -> bool:
    """A change has no shape, so this goes by the fields that the end of its path can name."""
    path = "." + _LAST_SUBSCRIPTS.sub("", change.path)
    structs = (it for it in shapes_within([shape]) if isinstance(it, Struct))
    named = [it for struct in structs for it in struct.members if path.endswith(f".{it.name}")]
    return bool(named) and all(style_of(it.shape).is_float32 for it in named)
