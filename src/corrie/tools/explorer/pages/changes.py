"""The page that compares two versions, and the page with all that changed in one record."""

from __future__ import annotations

from typing import Any

from corrie.engine.state import Diff
from corrie.engine.tables.field_changes import ABSENT, FieldChange
from corrie.errors import NotFoundError
from corrie.schema.shapes import Struct
from corrie.tools.comparing import RecordChange, changeable_roots, in_key_order, type_changes
from corrie.tools.explorer.cells import record_cell
from corrie.tools.explorer.field_rows import FIELDS_SHOWN, field_rows, sides_of
from corrie.tools.explorer.naming import label, record_link
from corrie.tools.explorer.nested import nested_value
from corrie.tools.explorer.request import PageRequest
from corrie.tools.keys import parse_key


class _Comparison:
    """It is kept between pages, as a large one takes a while."""

    def __init__(self, diff: Diff) -> None:
        self.diff, self.old, self.new = diff, diff.old, diff.new
        self.roots = changeable_roots(diff.old, diff.new)
        self._ordered: dict[str, list[RecordChange]] = {}

    @classmethod
    def of(cls, request: PageRequest) -> _Comparison:
        old, new = request.state_at("from"), request.state_at("to")
        key = old.state_tag, new.state_tag, old.version, new.version
        return request.explored.comparisons.get(key, lambda: cls(new.diff(old)))

    def shape(self, name: str) -> Struct:
        shape: Struct = (self.new if name in self.new else self.old)[name].reader.shape
        return shape

    def changes(self, name: str) -> list[RecordChange]:
        if name not in self._ordered:
            self._ordered[name] = in_key_order(name, self.diff[name])
        return self._ordered[name]


def diff(request: PageRequest) -> dict[str, Any]:
    comparison = _Comparison.of(request)
    old, new = comparison.old, comparison.new
    counts = {name: comparison.diff[name] for name in comparison.roots}
    name = request.query.get("type") or next((name for name in counts if counts[name]), None)
    changes = [] if name is None else comparison.changes(name)
    paging, entries = request.paging(len(changes)), []
    for row, change in enumerate(paging.of(changes), paging.start):
        record, version = (change.old, old) if change.new is None else (change.new, new)
        href = record_link(record, version.version)
        address = {"from": old.version, "to": new.version, "type": name, "row": row}
        fields = change.fields if href else _fields_of(change)
        rows = field_rows(fields, comparison.shape(change.type), address)
        entries.append((change.kind, record_cell(record, href), rows))
    return {
        "old": old,
        "new": new,
        "counts": counts,
        "retyped": type_changes(old, new),
        "type_name": name,
        "entries": entries,
        "paging": paging,
    }


def change(request: PageRequest) -> dict[str, Any]:
    """`at=` leads to a changed field, then to its old or new side, and then into that."""
    comparison, name = _Comparison.of(request), request.text("type")
    found = _named_change(request, comparison, name)
    fields, shape, trail = _fields_of(found), comparison.shape(name), request.trail("at")
    values = {
        "old": comparison.old,
        "new": comparison.new,
        "type_name": name,
        "title": label(found.old if found.new is None else found.new),
    }
    if not trail:
        paging = request.paging(len(fields), FIELDS_SHOWN)
        naming = {it: request.query.getlist(it) for it in ("type", "key", "row")}
        rows = field_rows(fields, shape, request.fixed | naming, paging.start)
        return values | {"nested": None, "rows": rows._replace(more=0), "paging": paging}
    if len(trail) < 2 or trail[0] >= len(fields) or trail[1] > 1:
        raise NotFoundError("this change has nothing at that place")
    field, side = fields[trail[0]], trail[1]
    version = (comparison.old, comparison.new)[side].version
    nested = nested_value(request, sides_of(field, shape)[side], version, skip=2)
    return values | {"nested": nested, "place": f"{field.path} {('before', 'after')[side]}"}


def _named_change(request: PageRequest, comparison: _Comparison, name: str) -> RecordChange:
    if "key" in request.query:
        texts = request.query.getlist("key")
        key = parse_key(comparison.new[name], texts)
        old, new = (it[name].get(key) for it in (comparison.old, comparison.new))
        if old is not None or new is not None:
            return RecordChange(name, key, old, new)
    elif (row := request.number("row", 0)) < len(comparison.changes(name)):
        return comparison.changes(name)[row]
    raise NotFoundError(f"these versions have no such change of {name}")


def _fields_of(change: RecordChange) -> list[FieldChange]:
    """A record that came or went is one change, of all of it."""
    if change.kind == "modified":
        return change.fields
    return [FieldChange("", *(ABSENT if it is None else it for it in (change.old, change.new)))]
