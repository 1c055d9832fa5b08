"""The page that lists a type's records, and the page of one record."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from corrie.engine.base.memory import Buffer
from corrie.engine.storage import ordinals
from corrie.engine.tables.table import Table
from corrie.errors import NotFoundError
from corrie.tools.explorer.cells import BRIEF, Cell, cell, record_cell
from corrie.tools.explorer.charts.rollups import charted_types
from corrie.tools.explorer.filtering import OPERATORS, Condition, filtered
from corrie.tools.explorer.foreign_keys import ForeignKeys
from corrie.tools.explorer.holders import holders_of, named_record
from corrie.tools.explorer.listing import Listing, can_sort, in_order, key_order
from corrie.tools.explorer.members import Value, fields_of, shown_members
from corrie.tools.explorer.naming import caption, label, record_link, row_link
from corrie.tools.explorer.nested import nested_value
from corrie.tools.explorer.paths import offered_paths
from corrie.tools.explorer.request import PageRequest, link
from corrie.tools.explorer.searching import MISFITS

_RELATED_SHOWN = 25


class Related(NamedTuple):
    """Records of one type that hold a record, or refer to it."""

    how: str
    type: str
    total: int
    first: list[Cell]
    href: str


def records(request: PageRequest) -> dict[str, Any]:
    table, conditions = request.table, Condition.all_in(request.query)
    try:
        listing = Listing(request)
        problem, paging = None, request.paging(listing.total)
    except (*MISFITS, NotFoundError) as error:  # The form stays, so that it can be corrected.
        problem, paging = str(error), request.paging(0)
    shown = Buffer() if problem else listing.between(paging.start, paging.end)
    keys, rows = ForeignKeys(request, table.schema.name), []
    for href, found in _linked(request, table, shown):
        fields = fields_of(found, table.reader.shape)
        cells = {name: cell(it, request.version, BRIEF) for name, it in fields.items()}
        rows.append((href, keys.linked(fields, cells).values()))
    paths = [*offered_paths(table), request.query.get("field"), *(it.path for it in conditions)]
    return {
        "table": table,
        "columns": {it.name: can_sort(table, it.name) for it in shown_members(table.reader.shape)},
        "rows": rows,
        "paging": paging,
        "paths": [it for it in dict.fromkeys(paths) if it and it != "*"],
        "operators": OPERATORS,
        "conditions": [
            (
                it,
                request.link_with(
                    page=None, **Condition.as_query([c for c in conditions if c != it])
                ),
            )
            for it in conditions
        ],
        "problem": problem,
        "has_chart": table.schema.name in charted_types(request.state),
    }


def record(request: PageRequest) -> dict[str, Any]:
    table = request.table
    picked = named_record(request, table.schema.name)
    [found] = table.at(picked)
    nested = nested_value(request, Value(found), request.version, v=request.state.version)
    rows, related = nested.rows, []
    if not nested.steps:
        keys, fields = ForeignKeys(request, table.schema.name), fields_of(found, table.reader.shape)
        rows = list(keys.linked(fields, dict(rows)).items())
        related = [*_holders(request, picked), *_referrers(request, keys, fields)]
    return {
        "table": table,
        "title": label(found),
        "caption": caption(found),
        "history": record_link(found, None, "history"),
        "nested": nested,
        "rows": rows,
        "related": related,
    }


def _holders(request: PageRequest, picked: Buffer) -> Iterator[Related]:
    held = request.table.schema.name
    naming = {name: request.query.getlist(name) for name in ("key", "ordinal")}
    version = request.version if naming["key"] else request.state.version
    for name, found in holders_of(request, held, picked).items():
        href = link("type", type=name, holding=held, **naming, v=version)
        yield _related(request, "Held by", name, found, href)


def _referrers(
    request: PageRequest, keys: ForeignKeys, fields: dict[str, Value]
) -> Iterator[Related]:
    for key, conditions in keys.referrers(fields):
        if (found := filtered(request.state[key.type], conditions).ordinals).size:
            href = link("type", type=key.type, **Condition.as_query(conditions), v=request.version)
            yield _related(request, f"The {', '.join(key.fields)} of", key.type, found, href)


def _related(request: PageRequest, how: str, name: str, found: Buffer, href: str) -> Related:
    table = request.state[name]
    first = in_order(table, found, key_order(table), _RELATED_SHOWN)
    cells = [record_cell(it, href) for href, it in _linked(request, table, first)]
    return Related(how, name, ordinals.count(found), cells, href)


def _linked(request: PageRequest, table: Table[Any], picked: Buffer) -> Iterator[tuple[str, Any]]:
    for ordinal, found in zip(ordinals.listed(picked), table.at(picked), strict=True):
        yield row_link(request, table, ordinal, found), found
