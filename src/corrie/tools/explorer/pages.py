"""A function for each page but the chart. It returns the values for the page's template."""

from __future__ import annotations

from functools import partial
from itertools import islice
from typing import Any

from corrie.engine.arrow.taking import find_each
from corrie.engine.base.memory import Buffer
from corrie.engine.state import State
from corrie.engine.storage import ordinals
from corrie.engine.tables.table import Table
from corrie.engine.views.records import field_values
from corrie.engine.write.referrers import referrers_of
from corrie.errors import DataError, FieldError, NotFoundError, UsageError
from corrie.metrics import age_seconds
from corrie.schema.recognise import Recogniser
from corrie.schema.schemas import targets
from corrie.schema.shapes import Struct
from corrie.schema.text import format_schema
from corrie.store.format.tags import user_tags
from corrie.store.read.versions import log
from corrie.tools.comparing import changeable_roots, in_key_order, type_changes
from corrie.tools.explorer.cells import Trail, cell, label, members_of, record_link
from corrie.tools.explorer.charts import is_rollup
from corrie.tools.explorer.request import PAGE_ROWS, PageRequest, Paging, link
from corrie.tools.explorer.searching import search, search_paths
from corrie.tools.histories import revisions
from corrie.tools.keys import key_texts, parse_key
from corrie.tools.sizes import field_bytes

_MAX_REFERRERS = 25
_MAX_STEPS_SHOWN = 6
_HISTORY_VERSIONS = 200


def overview(request: PageRequest) -> dict[str, Any]:
    state = request.state
    sizes, shapes = state.sizes(), Recogniser(state.schemas)
    types = [
        {
            "name": name,
            "size": size,
            "kind": type(state.schemas[name]).__name__.removesuffix("Schema").lower(),
            "key": getattr(shapes.reference(name), "key", ()) if _is_record(shapes, name) else (),
            "is_record": _is_record(shapes, name),
            "is_rollup": _is_record(shapes, name) and is_rollup(state[name]),
        }
        for name, size in sizes.items()
    ]
    return {
        "types": sorted(types, key=lambda row: not row["is_record"]),
        "total_bytes": sum(size.bytes for size in sizes.values()),
        "record_count": sum(size.records for n, size in sizes.items() if _is_record(shapes, n)),
        "age": _age_text(age_seconds(state.tags)),
        "status": request.explored.consumer.status(),
        "tags": user_tags(state.tags),
    }


def records(request: PageRequest) -> dict[str, Any]:
    table, path, sought = request.table, request.query.get("field", ""), request.query.get("q", "")
    problem, found = None, table.records()
    if sought:
        try:
            found = search(table, path, sought)
        except (DataError, FieldError, UsageError) as error:
            problem, found = str(error), table.at(Buffer())
    paging = request.paging(len(found))
    numbers = memoryview(found.ordinals).cast("I")  # type: ignore[attr-defined]
    shown = zip(paging.of(numbers), paging.of(found), strict=True)
    return {
        "table": table,
        "rows": [
            (_href(request, table, ordinal, row), field_values(row)) for ordinal, row in shown
        ],
        "paging": paging,
        "paths": list(dict.fromkeys([*search_paths(table), *filter(None, [path])])),
        "problem": problem,
        "schema_text": format_schema(table.schema),
        "field_bytes": field_bytes(request.state, table.schema.name),
        "is_rollup": is_rollup(table),
    }


def record(request: PageRequest) -> dict[str, Any]:
    table = request.table
    if "key" in request.query:
        key = parse_key(table, request.query.getlist("key"))
        table[key]  # This raises a helpful error if the key is absent.
        picked = find_each(table.key_index(), table.key_codec(), [key])
    else:
        picked = ordinals.of([request.number("ordinal", 0)])
        if request.state.data.by_name[table.schema.name].partition(picked)[1].size:
            raise NotFoundError(f"this version of {table.schema.name} has no such record")
    [found] = table.at(picked)
    referrers = []
    for name, referring in _referrers(request.state, table.schema.name, picked).items():
        first = ordinals.of(ordinals.listed(referring)[:_MAX_REFERRERS])
        rows = zip(ordinals.listed(first), request.state[name].at(first), strict=True)
        links = [
            (_href(request, request.state[name], ordinal, row), label(row)) for ordinal, row in rows
        ]
        referrers.append((name, ordinals.count(referring), links))
    return {
        "table": table,
        "title": label(found),
        "history": record_link(found, None, "history"),
        "referrers": referrers,
        **_nested_value(request, found),
    }


def versions(request: PageRequest) -> dict[str, Any]:
    number = max(1, request.number("page", 1))
    # One more than is shown, to learn whether there is a next page without reading every header.
    found = log(request.explored.store, limit=number * PAGE_ROWS + 1)
    paging = Paging(min(number, Paging(1, len(found)).last), len(found))
    return {"versions": paging.of(found), "paging": paging}


def diff(request: PageRequest) -> dict[str, Any]:
    old, new = request.state_at(request.text("from")), request.state_at(request.text("to"))
    changes = new.diff(old)
    counts = {name: changes[name] for name in changeable_roots(old, new)}
    name = request.query.get("type") or next((name for name in counts if counts[name]), None)
    rows = [] if name is None else in_key_order(name, changes[name])
    paging = request.paging(len(rows))
    return {
        "old": old,
        "new": new,
        "counts": counts,
        "retyped": type_changes(old, new),
        "type_name": name,
        "rows": [(", ".join(key_texts(row.key)), row) for row in paging.of(rows)],
        "paging": paging,
    }


def history(request: PageRequest) -> dict[str, Any]:
    table, texts = request.table, request.query.getlist("key")
    limit = request.number("versions", _HISTORY_VERSIONS)
    looked_at = log(request.explored.store, limit=limit)
    found = revisions(
        request.explored.store, request.state, looked_at, table.schema.name, parse_key(table, texts)
    )
    return {
        "table": table,
        "key": texts,
        "revisions": list(islice(found, 4 * PAGE_ROWS)),
        "looked_at": len(looked_at),
        "has_older": len(looked_at) == limit,
    }


def _href(request: PageRequest, table: Table[Any], ordinal: int, found: Any) -> str:
    """Links by key if it can. A link by ordinal names the version, since ordinals are reused."""
    by_key = record_link(found, request.version)
    return by_key or link(
        "record", type=table.schema.name, ordinal=ordinal, v=request.state.version
    )


def _nested_value(request: PageRequest, found: Any) -> dict[str, Any]:
    """The members of the record, or of the value that `at=` leads to. Positions need a version."""

    def link_to(*trails: Trail) -> str:
        at = ".".join(str(position) for trail in trails for position in trail)
        return request.link_with(at=at or None, page=None, v=request.state.version)

    trail, steps, members = request.trail("at"), [], members_of(found)
    for depth, position in enumerate(trail, 1):
        name, value = next(islice(members[2], position, None), ("", None)) if members else ("", 0)
        steps.append((name or f"[{position}]", trail[:depth]))
        members = members_of(value)
    if members is None:
        raise NotFoundError("this version of the record has nothing at that place")
    _, count, pairs = members
    paging = request.paging(count)
    # A record's own fields are all on one page.
    shown = islice(enumerate(pairs), *((paging.start, paging.end) if trail else (None,)))
    return {
        "rows": [
            (name or str(at), cell(value, request.version, False, partial(link_to, trail, (at,))))
            for at, (name, value) in shown
        ],
        "paging": paging if trail else Paging(1, 0),
        "whole": link_to(),
        "steps": [(name, link_to(way)) for name, way in steps[-_MAX_STEPS_SHOWN:]],
        "skipped": len(steps) > _MAX_STEPS_SHOWN,
    }


def _referrers(state: State, name: str, held: Buffer) -> dict[str, Buffer]:
    """The records that refer to any of `held`, directly or through collections and unions."""
    shapes = Recogniser(state.schemas)
    found: dict[str, set[int]] = {}
    pending = [(name, held)]
    for target, picked in pending:
        for referrer, schema in state.schemas.items():
            if target in targets(schema):
                direct = ordinals.listed(referrers_of(state.data, referrer, target, picked))
                unseen = set(direct) - found.setdefault(referrer, set())
                found[referrer] |= unseen
                if unseen and not _is_record(shapes, referrer):
                    pending.append((referrer, ordinals.of(sorted(unseen))))
    return {
        type_name: ordinals.of(sorted(picked))
        for type_name, picked in found.items()
        if picked and _is_record(shapes, type_name)
    }


def _is_record(shapes: Recogniser, name: str) -> bool:
    shape = shapes.reference(name)
    return isinstance(shape, Struct) and shape.reads_as is None


def _age_text(seconds: float | None) -> str:
    if seconds is None:
        return "unknown"
    unit, step = next(
        (unit, step)
        for unit, step in (("days", 86_400), ("h", 3600), ("min", 60), ("s", 1))
        if seconds >= 2 * step or step == 1
    )
    return f"{seconds // step:.0f} {unit} ago"
