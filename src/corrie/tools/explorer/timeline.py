"""The pages that span versions: the timeline, two versions side by side, and one record's past."""

from __future__ import annotations

from itertools import islice
from typing import Any

from corrie.store.read.versions import log
from corrie.tools.comparing import changeable_roots, in_key_order
from corrie.tools.explorer.asking import PAGE_ROWS, Ask, Paging
from corrie.tools.histories import revisions
from corrie.tools.key_text import key_texts, parse_key

_HISTORY_VERSIONS = 200


def versions(ask: Ask) -> dict[str, Any]:
    number = max(1, ask.number("page", 1))
    # One more than is shown, to learn whether there is a next page without reading every header.
    found = log(ask.browser.store, limit=number * PAGE_ROWS + 1)
    paging = Paging(min(number, Paging(1, len(found)).last), len(found))
    return {"versions": paging.of(found), "paging": paging}


def diff(ask: Ask) -> dict[str, Any]:
    old, new = ask.state_at(ask.text("from")), ask.state_at(ask.text("to"))
    changes = new.diff(old)
    counts = {name: changes[name] for name in changeable_roots(old, new)}
    name = ask.query.get("type") or next((name for name in counts if counts[name]), None)
    rows = [] if name is None else in_key_order(name, changes[name])
    paging = ask.paging(len(rows))
    return {
        "old": old,
        "new": new,
        "counts": counts,
        "type_name": name,
        "rows": [(", ".join(key_texts(row.key)), row) for row in paging.of(rows)],
        "paging": paging,
    }


def history(ask: Ask) -> dict[str, Any]:
    table, texts = ask.table, ask.query.getlist("key")
    limit = ask.number("versions", _HISTORY_VERSIONS)
    looked_at = log(ask.browser.store, limit=limit)
    found = revisions(
        ask.browser.store, ask.state, looked_at, table.schema.name, parse_key(table, texts)
    )
    return {
        "table": table,
        "key": texts,
        "revisions": list(islice(found, 4 * PAGE_ROWS)),
        "looked_at": len(looked_at),
        "has_older": len(looked_at) == limit,
    }
