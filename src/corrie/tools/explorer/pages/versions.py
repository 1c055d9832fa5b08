"""The pages that go back through versions: all of them, and those that changed one record."""

from __future__ import annotations

from datetime import datetime
from itertools import islice, pairwise
from typing import Any, NamedTuple

from corrie.store.read.versions import VersionInfo
from corrie.tools.explorer.explored import head_of
from corrie.tools.explorer.field_rows import FieldRows, field_rows
from corrie.tools.explorer.request import PAGE_ROWS, PageRequest
from corrie.tools.histories import revisions
from corrie.tools.keys import parse_key

_HISTORY_VERSIONS = 200


class _Entry(NamedTuple):
    """A revision without its records, each of which would keep a whole version in memory."""

    version: int
    time: datetime | None
    kind: str
    before: int | None
    rows: FieldRows


def versions(request: PageRequest) -> dict[str, Any]:
    found = _back_from(request, _wanted(request))
    paging = request.paging(len(found))
    shown = paging.of(found)
    counts = request.explored.versions.counts(shown, request.state)
    return {
        "versions": shown,
        "counts": counts,
        "is_counting": any(it.version not in counts for it in shown),
        "paging": paging,
        "newest": found[0].version if found else None,
    }


def history(request: PageRequest) -> dict[str, Any]:
    table, texts = request.table, request.query.getlist("key")
    name, limit = table.schema.name, max(1, request.number("versions", _HISTORY_VERSIONS))
    looked_at = _back_from(request, limit + 1)
    has_older, looked_at = len(looked_at) > limit, looked_at[:limit]
    walk = revisions(
        request.explored.store, request.state, looked_at, name, parse_key(table, texts)
    )
    earlier, entries = dict(pairwise(it.version for it in looked_at)), []
    for revision in islice(walk, _wanted(request)):
        before = earlier.get(revision.version)
        address = {"from": before, "to": revision.version, "type": name, "key": texts}
        rows = field_rows(revision.fields, table.reader.shape, address)
        entries.append(_Entry(revision.version, revision.time, revision.kind, before, rows))
    paging = request.paging(len(entries))
    return {
        "table": table,
        "key": texts,
        "entries": paging.of(entries),
        "paging": paging,
        "newest": looked_at[0].version if looked_at else None,
        "looked_at": len(looked_at),
        "has_older": has_older,
    }


def _back_from(request: PageRequest, count: int) -> list[VersionInfo]:
    newest = request.version and request.state.version
    return request.explored.versions.back_from(head_of(request.look), newest, count)


def _wanted(request: PageRequest) -> int:
    """One past this page's end, to learn whether there is a next page without reading all."""
    return max(1, request.number("page", 1)) * PAGE_ROWS + 1
