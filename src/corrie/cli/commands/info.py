"""`corrie info`."""

from __future__ import annotations

from datetime import UTC, datetime

import click

from corrie.cli import options
from corrie.cli.output import emit, emit_json, emit_table, version_text
from corrie.cli.reading import load
from corrie.consumer.refresh.health import producer_condition
from corrie.metrics import published_at
from corrie.runtime import env
from corrie.runtime.printing import printable
from corrie.store.backends.opening import open_store
from corrie.store.format.announcement import read_announcement
from corrie.store.format.heartbeat import read_heartbeat
from corrie.store.format.tags import user_tags
from corrie.tools.sizes import field_memory, size_text, type_memory


@click.command("info")
@options.store
@options.version
@options.as_json
def command(store: str, version: int | None, as_json: bool) -> None:
    """Show the version, and each type's records, holes and memory by field."""
    state = load(store, version)
    with open_store(store) as opened:
        announcement, heartbeat = read_announcement(opened), read_heartbeat(opened)
    is_pinned = announcement is not None and announcement.pinned
    start = published_at(state.tags)
    facts = {
        "version": version_text(state.version),
        "published": start and datetime.fromtimestamp(start, UTC).isoformat(timespec="seconds"),
        "announced": announcement and version_text(announcement.version),
        "pinned": is_pinned,
        "producer": producer_condition(heartbeat, env.time()),
    }
    tags, sizes = user_tags(state.tags), dict(sorted(type_memory(state).items()))
    fields = field_memory(state)
    if as_json:
        types = {
            name: {
                "records": size.records,
                "holes": size.holes,
                "bytes": size.data_bytes,
                "fields": {field: it.own_bytes for field, it in fields[name].items()},
                "shared": {field: it.shared_bytes for field, it in fields[name].items()},
            }
            for name, size in sizes.items()
        }
        emit_json({**facts, "tags": tags, "types": types})
        return
    facts["pinned"] = "yes" if is_pinned else "no"
    facts |= {f"tag {printable(name)}": printable(value) for name, value in tags.items()}
    emit_table([[name, str(value or "-")] for name, value in facts.items()])
    emit("")
    rows = []
    for name, size in sizes.items():
        counts = f"{size.records:,}", f"{size.holes:,}"
        rows.append([printable(name), *counts, size_text(size.data_bytes), ""])
        for field, memory in fields[name].items():
            if len(fields[name]) > 1 or memory.shared_bytes:
                own, shared = size_text(memory.own_bytes), printable(memory.shared_text)
                rows.append([f"  .{printable(field)}", "", "", own, shared])
    total = ["total", "", "", size_text(sum(size.data_bytes for size in sizes.values())), ""]
    header = ["type", "records", "holes", "memory", "share of other types"]
    emit_table([*rows, total], right=(1, 2, 3), header=header)
