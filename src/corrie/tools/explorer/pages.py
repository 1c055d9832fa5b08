"""A function for each page but the chart. It returns the values for the page's template."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from corrie.engine.arrow.taking import find_each
from corrie.engine.base.memory import Buffer
from corrie.engine.indexes.index_paths import value_path
from corrie.engine.state import State
from corrie.engine.storage import ordinals
from corrie.engine.tables.table import Table
from corrie.engine.views.records import field_values
from corrie.engine.write.referrers import referrers_of
from corrie.errors import DataError, NotFoundError, UsageError
from corrie.metrics import age_seconds
from corrie.schema.recognise import Recogniser
from corrie.schema.schemas import FieldType, ObjectSchema, targets
from corrie.schema.shapes import Scalar, Struct
from corrie.schema.text import format_schema
from corrie.store.format.tags import user_tags
from corrie.store.read.versions import log
from corrie.tools.comparing import changeable_roots, in_key_order
from corrie.tools.explorer.cells import label, record_link
from corrie.tools.explorer.charts import is_rollup
from corrie.tools.explorer.request import PAGE_ROWS, PageRequest, Paging, link
from corrie.tools.histories import revisions
from corrie.tools.keys import key_texts, key_value, parse_key
from corrie.tools.sizes import field_bytes

_MAX_REFERRERS = 25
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
            found = _search(request.state, table, path, sought)
        except (DataError, UsageError) as error:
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
        "paths": list(_paths(table.reader.shape, 2)),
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
        "fields": field_values(found),
        "history": record_link(found, None, "history"),
        "referrers": referrers,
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


def _search(state: State, table: Table[Any], path: str, text: str) -> Sequence[Any]:
    """Text matches by the starts of words, and anything else exactly. No path means the key."""
    if not path:
        count = len(table.key_parts)
        key = parse_key(table, [text] if count == 1 else [t.strip() for t in text.split(",")])
        found = find_each(table.key_index(), table.key_codec(), [key])
        return table.at(found if key in table else Buffer())
    part, _ = value_path(state.schemas, table.reader.shape, path)
    if isinstance(part.shape, Scalar) and part.shape.type is FieldType.STRING:
        has_words = any(character.isalnum() for character in text)
        return table.by_prefix(path, words=has_words)[text]
    return table.by(path)[key_value(part, text)]


def _paths(shape: Struct, depth: int) -> Iterator[str]:
    for member in shape.members:
        inner: Any = member.shape
        for _ in range(4):
            inner = getattr(inner, "element", inner)
        if isinstance(inner, Struct):
            below = _paths(inner, depth - 1) if depth else ()
            yield from (f"{member.name}.{path}" for path in below)
        elif "." not in member.name:
            yield member.name


def _referrers(
    state: State, name: str, held: Buffer, outer: tuple[str, ...] = ()
) -> dict[str, Buffer]:
    """The records that refer to any of `held`, directly or through collections."""
    found: dict[str, list[Buffer]] = {}
    for referrer, schema in state.schemas.items():
        if name in targets(schema) and referrer not in outer:
            direct = referrers_of(state.data, referrer, name, held)
            if isinstance(schema, ObjectSchema):
                above = {referrer: direct}
            else:
                above = _referrers(state, referrer, direct, (*outer, referrer))
            for type_name, picked in above.items():
                found.setdefault(type_name, []).append(picked)
    joined = {type_name: ordinals.union(lists) for type_name, lists in found.items()}
    return {type_name: picked for type_name, picked in joined.items() if picked.size}


def _is_record(shapes: Recogniser, name: str) -> bool:
    return isinstance(shapes.reference(name), Struct)


def _age_text(seconds: float | None) -> str:
    if seconds is None:
        return "unknown"
    unit, step = next(
        (unit, step)
        for unit, step in (("days", 86_400), ("h", 3600), ("min", 60), ("s", 1))
        if seconds >= 2 * step or step == 1
    )
    return f"{seconds // step:.0f} {unit} ago"
